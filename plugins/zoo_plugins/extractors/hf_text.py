from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from zoo.data import Features
from zoo_plugins.extractors.model_files import TOKENIZER, ModelFiles, ModelName, Revision
from zoo_plugins.extractors.pretrained import Pretrained

if TYPE_CHECKING:
    from zoo_plugins.extractors.text_backbone import TextBackbone

POOLING, SENTENCES = "1_Pooling/config.json", "sentence_bert_config.json"


class HuggingFaceText(Pretrained):
    """A vector for each text from a frozen text encoder: the mean of its tokens' states, or the
    one state that a sentence model was trained to use. A long text is read whole, in windows."""

    reads = ("raw_text",)
    batch_size = 256

    def __init__(
        self,
        *,
        model: ModelName = "intfloat/e5-small-v2",
        revision: Revision = None,
    ) -> None:
        self.files = ModelFiles(model, revision, (*TOKENIZER, POOLING, SENTENCES))

    @cached_property
    def backbone(self) -> "TextBackbone":
        from zoo_plugins.extractors.text_backbone import TextBackbone

        longest = self.files.settings(SENTENCES).get("max_seq_length") or 512
        return TextBackbone(self.files, longest, self.files.settings(POOLING))

    def load(self, item: BinaryIO | str) -> str | None:
        assert isinstance(item, str)
        return item.encode(errors="replace").decode().strip() or None

    def extract(self, loaded: Sequence[str], device: str) -> Sequence[Features | None]:
        return [None if v is None else Features(v) for v in self.backbone(loaded, device)]

    @classmethod
    def examples(cls, folder: Path) -> Sequence[str]:
        return ["a fine film", "dull", "not at all a dull film, not at all"]
