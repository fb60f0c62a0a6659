"""What the extractors with a Hugging Face backbone have in common."""

from zoo.data import Extractor
from zoo_plugins.extractors.model_files import ModelFiles


class Pretrained(Extractor):
    """The backbone is built by the first `extract`, so a full cache never imports torch."""

    locators = ("model", "revision")

    files: ModelFiles

    def weights(self) -> str:
        return self.files.digest
