"""A pretrained network from samples to states. No clip is padded to another's length, since
most of these networks would hear the padding."""

import numpy as np
from torch import Tensor
from torch.nn.functional import gelu

from zoo.data import Array, Features
from zoo_plugins.extractors import backbones
from zoo_plugins.extractors.model_files import ModelFiles
from zoo_plugins.extractors.sounds import Sound, in_steps


class SoundBackbone:
    def __init__(self, files: ModelFiles, layer: int | None) -> None:
        self.layer, self.longest, self.timeless = layer, 30.0, False
        with backbones.blaming(files):
            whole, missing = backbones.network(files)
            self.network = backbones.tower(whole, "audio_model")
            backbones.require_weights(files, whole, self.network, missing)
            self.processor = backbones.preprocessor(files, "AutoFeatureExtractor")
            self.whisper = whole.config.model_type == "whisper"
            if layer is not None and layer > (depth := self.network.config.num_hidden_layers):
                raise files.refusal(f"`layer` is {layer}, and it has {depth}")
            rate = self.processor.sampling_rate
            short, long = (self._states(np.zeros(rate // n, np.float32)) for n in (5, 2))
        # A network over patches of a fixed window, such as AST, gives one step for each window.
        if len(short) == len(long):
            self.longest, self.timeless = 10.0, True

    def _whisper(self, mels: Tensor) -> Tensor:
        """[1, bands, 2T] → [1, T, D]. Its own `forward` takes nothing but 30 seconds."""
        network = self.network
        steps = gelu(network.conv2(gelu(network.conv1(mels)))).transpose(1, 2)
        states: Tensor = steps + network.embed_positions.weight[: steps.shape[1]]
        for layer in network.layers[: self.layer]:
            output = layer(states, None)
            states = output[0] if isinstance(output, tuple) else output
        if self.layer in (None, len(network.layers)):
            states = network.layer_norm(states)
        return states

    def _states(self, samples: Array) -> Array:
        """[N] → [T, D]"""
        unpadded = {"padding": "longest"} if self.whisper else {}
        inputs = self.processor(
            samples, sampling_rate=self.processor.sampling_rate, return_tensors="pt", **unpadded
        ).to(next(self.network.parameters()).device)
        if self.whisper:
            states = self._whisper(inputs["input_features"])
        elif self.layer is None:
            states = self.network(**inputs).last_hidden_state
        else:
            states = self.network(**inputs, output_hidden_states=True).hidden_states[self.layer]
        steps = states[0] if states.dim() == 3 else states[0].flatten(1).T
        found: Array = (steps.mean(dim=0, keepdim=True) if self.timeless else steps).cpu().numpy()
        return found

    def __call__(self, sound: Sound, rate: float, device: str) -> Features:
        with backbones.running(self.network, device):
            return in_steps(sound, self._states, rate, self.longest)
