from typing import Annotated

import numpy as np
from pydantic import Field

from zoo.data import Array, Dataset, LabelSet, Modality, Reader, Source

# Each modality's width, and its fewest and most steps.
_SHAPES = {"text": (32, 4, 16), "audio": (12, 8, 30), "vision": (16, 6, 24)}
_CLIPS_PER_SPEAKER = 20


def _render(signal: Array, shape: tuple[int, int, int], rng: np.random.Generator) -> Modality:
    """Hide one number per sample in noisy steps, along a direction that no seed changes."""
    width, shortest, longest = shape
    direction = np.sin(np.arange(1, width + 1) ** 2 * 1.0)
    lengths = rng.integers(shortest, longest + 1, len(signal))
    strength = np.repeat(signal, lengths) * rng.uniform(0.5, 1.5, lengths.sum())
    steps = strength[:, None] * direction + rng.normal(size=(lengths.sum(), width))
    return Modality.from_steps(steps, lengths)


class Demo(Reader):
    """Synthetic sentiment in [-3, 3], with a planted interaction between the modalities.

    The text carries a polarity, the audio a tone that can reverse it, and the vision a mood:

        sentiment = 0.5 polarity + 1.8 polarity · tone + 0.8 mood + noise

    No single modality shows the product. The labels `sentiment`, `polarity`, and `positive`
    with `intense` and `sarcastic` serve the regression, classification and multilabel heads.
    """

    generated = True

    def __init__(
        self,
        *,
        samples: Annotated[int, Field(ge=60, le=1_000_000), "number of samples"] = 1200,
        seed: Annotated[int, Field(ge=0), "seed of the generator"] = 0,
    ) -> None:
        self.samples, self.seed = samples, seed

    def read(self, source: Source) -> Dataset:
        rng, count = np.random.default_rng(self.seed), self.samples
        polarity, mood = rng.uniform(-1.3, 1.3, (2, count))
        tone = np.tanh(2 * rng.normal(size=count))
        score = 0.5 * polarity + 1.8 * polarity * tone + 0.8 * mood + rng.normal(0, 0.15, count)
        sentiment = score.clip(-3, 3).round(1).astype(np.float32) + 0
        signals = {"text": polarity, "audio": tone, "vision": mood}
        speakers = np.arange(count) // _CLIPS_PER_SPEAKER
        held_out = max(1, (speakers[-1] + 1) // 6)
        from_end = (speakers[-1] - speakers) // held_out
        return Dataset(
            modalities={
                name: _render(signals[name], shape, rng) for name, shape in _SHAPES.items()
            },
            columns={
                "sentiment": sentiment,
                "polarity": np.select(
                    [sentiment < -0.5, sentiment > 0.5], ["negative", "positive"], "neutral"
                ),
                "positive": sentiment > 0,
                "intense": np.abs(sentiment) > 1.2,
                "sarcastic": tone < -0.5,
            },
            label_sets=[
                LabelSet(("sentiment",), "regression", "sentiment"),
                LabelSet(("polarity",), "classification"),
                LabelSet(("positive", "intense", "sarcastic"), "multilabel"),
            ],
            ids=np.array([f"synthetic_{row:04d}" for row in range(count)]),
            split=np.array(["test", "valid", "train"])[from_end.clip(max=2)],
            groups=np.array([f"speaker_{speaker:02d}" for speaker in speakers]),
            layout="demo (synthetic)",
        )
