from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

import numpy as np

from zoo.data import Array, Features
from zoo_plugins.extractors.containers import library
from zoo_plugins.extractors.hf_sound import PretrainedOnSound
from zoo_plugins.extractors.model_files import PROCESSOR, TOKENIZER, ModelFiles, ModelName, Revision
from zoo_plugins.extractors.sounds import Sound

if TYPE_CHECKING:
    from zoo_plugins.extractors.recogniser import Recogniser

_WINDOW, _SEARCHED, _PAUSE = 30, 8, 0.2  # seconds
_SILENCE = 1e-3  # Whisper invents words for it


def between_pauses(sound: Sound) -> Iterator[tuple[float, Array]]:
    """Pieces that fit Whisper's window, cut where it is quietest, each after its start time."""
    start, window, pause = 0, _WINDOW * sound.rate, int(_PAUSE * sound.rate)
    while start < len(sound):
        samples = sound.read(start, start + window)
        if start + window < len(sound):
            blocks = samples[-int(_SEARCHED / _PAUSE) * pause :].reshape(-1, pause)
            from_the_end = int(np.square(blocks).sum(axis=1)[::-1].argmin())
            samples = samples[: window - from_the_end * pause - pause // 2]
        yield start / sound.rate, samples
        start += len(samples)


class Transcript(PretrainedOnSound):
    """What is said, by a Whisper model, with the start and end of each word."""

    batch_size = 1

    def __init__(
        self,
        *,
        model: ModelName = "openai/whisper-base",
        revision: Revision = None,
        language: Annotated[str | None, "such as `en`; by default it is detected"] = None,
    ) -> None:
        library("av")
        others = (*PROCESSOR, *TOKENIZER, "generation_config.json")
        self.files, self.language = ModelFiles(model, revision, others), language

    @cached_property
    def recogniser(self) -> "Recogniser":
        from zoo_plugins.extractors.recogniser import Recogniser

        return Recogniser(self.files, self.language)

    def _features(self, sound: Sound, device: str) -> Features | None:
        words, times = [], []
        for offset, samples in between_pauses(sound):
            if len(samples) >= _PAUSE * sound.rate and np.abs(samples).max() > _SILENCE:
                for word, start, end in self.recogniser(samples, device):
                    words.append(word)
                    times.append((offset + start, offset + end))
        return Features(" ".join(words), np.array(times)) if words else None

    def extract(self, loaded: Sequence[Sound], device: str) -> Sequence[Features | None]:
        return [self._features(sound, device) for sound in loaded]
