"""The score as the inputs get worse. One seeded draw serves all levels, so that they nest."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zoo.analysis.probe import Probe, keep_samples, keep_steps
from zoo.data.modality import Modality
from zoo.model.composed import Model

LEVELS = {
    "noise": (0.0, 0.25, 0.5, 1.0, 2.0),
    "dropped frames": (0.0, 0.2, 0.4, 0.6, 0.8),
    "missing modalities": (0.0, 0.25, 0.5, 0.75, 1.0),
}
UNITS = {
    "noise": "noise, in training deviations",
    "dropped frames": "share of steps dropped",
    "missing modalities": "share of samples without it",
}
ALL = "all at once"
_UNHARMED = {"noise": "tokens", "dropped frames": "vector"}


def _spoil(
    harm: str,
    level: float,
    seeds: Mapping[str, list[int]],
    model: Model,
    name: str,
    modality: Modality,
) -> Modality:
    rng = np.random.default_rng(seeds[name])
    if modality.kind == _UNHARMED.get(harm):
        return modality
    if harm == "missing modalities":
        return keep_samples(modality, rng.random(len(modality)) >= level)
    if harm == "noise":
        scale = model.normaliser_of[name].scale.numpy(force=True)
        noise = rng.standard_normal(modality.values.shape, dtype=np.float32)
        return replace(modality, values=modality.values + noise * (np.float32(level) * scale))
    kept = rng.random(len(modality.values)) >= level
    if not modality.numeric:
        return keep_steps(modality, kept)
    # A lost frame keeps its place, so that alignment holds, and reads as the training mean.
    return replace(modality, values=np.where(kept[:, None], modality.values, np.float32("nan")))


def robustness(probe: Probe, seed: int) -> dict[str, dict[str, Any]]:
    """For each kind of harm, its levels and the score when it hits one modality, or all."""
    clean, curves = float(probe.scores(probe.given(probe.names)).mean()), {}
    seeds = {name: [seed, number] for number, name in enumerate(probe.names)}
    for harm, levels in LEVELS.items():
        names = [name for name, kinds in probe.kinds.items() if kinds != {_UNHARMED.get(harm)}]
        victims = {name: [name] for name in names} | ({ALL: names} if len(names) > 1 else {})
        scores = {label: [clean] for label in victims}
        for level in levels[1:]:
            spoil = partial(_spoil, harm, level, seeds)
            for label, hit in victims.items():
                scores[label].append(float(probe.scores(probe.predict(hit, spoil)).mean()))
        if scores:
            curves[harm] = {"levels": list(levels), "scores": scores}
    return curves
