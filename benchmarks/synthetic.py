"""Seeded synthetic inputs in the shapes of the public benchmarks."""

import pickle
from pathlib import Path

import numpy as np

STEPS = 50
# Training and validation samples, the widths of text, audio and vision, and the mean length.
SHAPES = {
    "mosi": (1284, 229, (300, 5, 20), 12),
    "mosei": (16_000, 1840, (768, 74, 35), 22),
    "unpadded": (1284, 229, (300, 5, 20), STEPS),
}


def write_mmsa_pickle(path: Path, shape: str, share: float = 1.0) -> Path:
    """Word-aligned noise in MMSA's layout, which both libraries read. `share` scales the counts."""
    train, valid, widths, mean = SHAPES[shape]
    rng, content = np.random.default_rng(0), {}
    for split, count in {
        "train": int(train * share),
        "valid": int(valid * share),
        "test": 8,
    }.items():
        # Utterance lengths are skewed: on MOSI the deviation is about two thirds of the mean.
        drawn = rng.gamma(2.2, mean / 2.2, count) if mean < STEPS else np.full(count, STEPS)
        lengths = drawn.round().clip(1, STEPS).astype(int)
        mask = (np.arange(STEPS) < lengths[:, None]).astype(np.float32)
        content[split] = {
            name: rng.standard_normal((count, STEPS, width), dtype=np.float32) * mask[:, :, None]
            for name, width in zip(("text", "audio", "vision"), widths, strict=True)
        } | {
            "text_bert": np.stack([mask, mask, 0 * mask], axis=1),
            "audio_lengths": lengths.tolist(),
            "vision_lengths": lengths.tolist(),
            "regression_labels": rng.uniform(-3, 3, count),
            "raw_text": [""] * count,
            "id": [f"{split}$_${row}" for row in range(count)],
        }
    path.write_bytes(pickle.dumps(content, protocol=4))
    return path
