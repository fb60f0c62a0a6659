"""Settings that several benchmarks share."""

LIGHT = {
    "model.default_encoders.sequence": "cnn",
    "train.default_methods": False,
    "train.updates": 0,
    "train.epochs": 40,
    "train.patience": 12,
}
"""A quick model with no methods of its own, for measuring the effect of something else."""
