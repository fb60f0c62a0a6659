"""Whisper, from one window of samples to words and their times."""

from itertools import takewhile
from typing import Any

import numpy as np
import torch
from scipy.ndimage import median_filter

from zoo.data import Array
from zoo_plugins.extractors import backbones
from zoo_plugins.extractors.model_files import ModelFiles
from zoo_plugins.extractors.word_times import Word, best_edges, timed_words, without_silence

_TOKENS_A_SECOND = 25  # more than any speech has, so this only ends a loop
_PROMPT_TOKENS = 8


class Recogniser:
    """The word times of transformers cost three times as much, as they encode twice and keep all
    attention."""

    def __init__(self, files: ModelFiles, language: str | None) -> None:
        if not files.settings("generation_config.json").get("alignment_heads"):
            raise files.refusal("word times need a Whisper model that names its `alignment_heads`")
        with backbones.blaming(files):
            self.network, missing = backbones.network(files, "AutoModelForSpeechSeq2Seq")
            backbones.require_weights(files, self.network, self.network, missing)
            config = self.network.config
            self.tokenizer = backbones.preprocessor(files, "AutoTokenizer", config=config)
            self.processor = backbones.preprocessor(files, "AutoFeatureExtractor")
        multilingual = getattr(self.network.generation_config, "is_multilingual", False)
        self.files = files
        self.task = {"task": "transcribe", "language": language} if multilingual else {}

    def _spoken(self, encoded: Any, seconds: float) -> tuple[list[int], list[int]]:
        """The tokens of its prompt, and those of the text."""
        room = self.network.config.max_target_positions - _PROMPT_TOKENS
        try:
            [tokens] = self.network.generate(
                encoder_outputs=encoded,
                max_new_tokens=min(room, 10 + int(_TOKENS_A_SECOND * seconds)),
                num_beams=1,
                return_timestamps=False,
                force_unique_generate_call=True,
                **self.task,
            ).tolist()
        except ValueError as error:  # such as a language that it lacks
            raise self.files.refusal(error) from error
        first_mark = self.tokenizer.eos_token_id
        prompt = list(takewhile(lambda token: token > first_mark, tokens))
        return prompt, [token for token in tokens if token < first_mark]

    def _attention(self, encoded: Any, prompt: list[int], text: list[int], steps: int) -> Array:
        """[tokens + 1, steps]: where it listens before it says each token, and then the end."""
        states = encoded.last_hidden_state
        self.network.set_attn_implementation("eager")  # the only one that gives its weights
        layers = self.network.get_decoder()(
            input_ids=torch.tensor([prompt + text], device=states.device),
            encoder_hidden_states=states,
            output_attentions=True,
        ).cross_attentions
        self.network.set_attn_implementation("sdpa")
        heads = self.network.generation_config.alignment_heads
        weights = torch.stack([layers[layer][0, head, :, :steps] for layer, head in heads])
        weights = (weights - weights.mean(1, True)) / (weights.std(1, keepdim=True) + 1e-12)
        smooth: Array = median_filter(weights[:, -len(text) - 1 :].cpu().numpy(), (1, 1, 7))
        return np.asarray(smooth.mean(axis=0))

    def __call__(self, samples: Array, device: str) -> list[Word]:
        rate = self.processor.sampling_rate
        mels = self.processor(samples, sampling_rate=rate, return_tensors="pt").input_features
        with backbones.running(self.network, device) as place:
            encoded = self.network.get_encoder()(mels.to(place))
            prompt, text = self._spoken(encoded, len(samples) / rate)
            if not text:
                return []
            step = 2 * self.processor.hop_length
            steps = len(samples) // step
            edges = best_edges(self._attention(encoded, prompt, text, steps))
        levels = samples[: steps * step].reshape(steps, step).std(axis=1)
        words = timed_words(text, edges, self.tokenizer.decode)
        spans = [(word, *without_silence(levels, start, end)) for word, start, end in words]
        return [(word, start * step / rate, end * step / rate) for word, start, end in spans]
