from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

from pydantic import Field

from zoo.data import Features
from zoo_plugins.extractors import examples
from zoo_plugins.extractors.containers import library
from zoo_plugins.extractors.model_files import PROCESSOR, ModelFiles, ModelName, Revision
from zoo_plugins.extractors.pretrained import Pretrained
from zoo_plugins.extractors.sounds import Sound, StepRate, read_sound

if TYPE_CHECKING:
    from zoo_plugins.extractors.sound_backbone import SoundBackbone


class PretrainedOnSound(Pretrained):
    reads = ("sound",)

    def load(self, item: BinaryIO | str) -> Sound | None:
        settings = self.files.processor_settings("feature_extractor")
        return read_sound(item, settings.get("sampling_rate", 16_000))

    @classmethod
    def examples(cls, folder: Path) -> Sequence[Path]:
        return examples.tones(folder)


class HuggingFaceSound(PretrainedOnSound):
    """The states of a frozen sound encoder, such as Whisper's or wav2vec 2.0, averaged to `rate`.

    A clip is encoded at its true length, and in equal pieces if that is over 30 seconds.
    """

    def __init__(
        self,
        *,
        model: ModelName = "openai/whisper-base",
        revision: Revision = None,
        rate: StepRate = 10,
        layer: Annotated[
            Annotated[int, Field(ge=0)] | None, "take the states after so many layers, not all"
        ] = None,
    ) -> None:
        library("av")
        self.files, self.rate, self.layer = ModelFiles(model, revision, PROCESSOR), rate, layer

    @cached_property
    def backbone(self) -> "SoundBackbone":
        from zoo_plugins.extractors.sound_backbone import SoundBackbone

        return SoundBackbone(self.files, self.layer)

    def extract(self, loaded: Sequence[Sound], device: str) -> Sequence[Features]:
        return [self.backbone(sound, self.rate, device) for sound in loaded]
