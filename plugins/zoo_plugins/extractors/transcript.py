from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from zoo.data import Array, Features
from zoo_plugins.extractors.containers import library
from zoo_plugins.extractors.hf_sound import PretrainedOnSound
from zoo_plugins.extractors.model_files import PROCESSOR, TOKENIZER, ModelFiles, ModelName, Revision
from zoo_plugins.extractors.sounds import Sound

_WINDOW, _SEARCHED, _PAUSE = 30, 8, 0.2  # seconds
_SILENCE = 1e-3  # Whisper invents words for it
_TOKENS_A_SECOND = 25  # more than any speech has, so this only ends a loop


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


def timed_words(chunks: Sequence[dict[str, Any]], seconds: float) -> list[tuple[str, float, float]]:
    """One entry for each word between spaces, in order and within the sound."""
    words, reached = [], 0.0
    for chunk in chunks:
        start, end = chunk["timestamp"]
        start = min(max(start or 0, reached), seconds)
        reached = min(max(seconds if end is None else end, start), seconds)
        parts = chunk["text"].split()
        edges = np.linspace(start, reached, len(parts) + 1).tolist()
        words += list(zip(parts, edges, edges[1:], strict=False))
    return words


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
    def recogniser(self) -> Any:
        import transformers

        from zoo_plugins.extractors import backbones

        files = self.files
        if not files.settings("generation_config.json").get("alignment_heads"):
            raise files.refusal("word times need a Whisper model that names its `alignment_heads`")
        with backbones.blaming(files):
            network, missing = backbones.network(files, "AutoModelForSpeechSeq2Seq")
            backbones.require_weights(files, network, network, missing)
            return transformers.AutomaticSpeechRecognitionPipeline(
                model=network,
                tokenizer=backbones.preprocessor(files, "AutoTokenizer", config=network.config),
                feature_extractor=backbones.preprocessor(files, "AutoFeatureExtractor"),
                device="cpu",
            )

    def _words(self, samples: Array, seconds: float) -> list[tuple[str, float, float]]:
        network = self.recogniser.model
        room = network.config.max_target_positions - 8
        settings: dict[str, Any] = {
            "num_beams": 1,
            "max_new_tokens": min(room, 10 + int(_TOKENS_A_SECOND * seconds)),
        }
        if getattr(network.generation_config, "is_multilingual", False):
            settings |= {"task": "transcribe", "language": self.language}
        try:
            found = self.recogniser(samples, return_timestamps="word", generate_kwargs=settings)
        except ValueError as error:  # such as a language that it lacks
            raise self.files.refusal(error) from error
        return timed_words(found["chunks"], seconds)

    def _features(self, sound: Sound) -> Features | None:
        words, times = [], []
        for offset, samples in between_pauses(sound):
            seconds = len(samples) / sound.rate
            if seconds >= _PAUSE and np.abs(samples).max() > _SILENCE:
                for word, start, end in self._words(samples, seconds):
                    words.append(word)
                    times.append((offset + start, offset + end))
        return Features(" ".join(words), np.array(times)) if words else None

    def extract(self, loaded: Sequence[Sound], device: str) -> Sequence[Features | None]:
        from zoo_plugins.extractors.backbones import running

        with running(self.recogniser.model, device) as self.recogniser.device:
            return [self._features(sound) for sound in loaded]
