"""Which arithmetic a run trains in."""

from zoo.config import Precision
from zoo.errors import warn
from zoo.model.composed import Model
from zoo.nn import fast_at_bfloat16

# Below these, converting the values costs about as much as the quicker products save.
_WIDE, _MANY_WEIGHTS = 256, 400_000


def gains_from_bfloat16(model: Model) -> bool:
    """Whether many weights work on sequences, and an input or a layer is wide."""
    matrices = [
        weight
        for part in model.parts
        if part.mixed_precision
        for weight in part.parameters()
        if weight.requires_grad and weight.dim() > 1
    ]
    widths = [spec.width for spec in model.inputs.values() if spec.kind != "vector"]
    if not widths or sum(weight.numel() for weight in matrices) < _MANY_WEIGHTS:
        return False
    return max(*widths, *(sorted(weight.shape)[-2] for weight in matrices)) >= _WIDE


def settle_precision(model: Model, asked: Precision) -> None:
    """Decide `auto` for the model's device, and write the result into its config."""
    device, precision = model.device, asked
    if asked == "auto":
        quicker = device.type == "cpu" and fast_at_bfloat16(device) and gains_from_bfloat16(model)
        precision = "bfloat16" if quicker else "float32"
    elif asked == "bfloat16" and not fast_at_bfloat16(device):
        warn(
            f"train.precision is bfloat16, which this {device.type} device can only emulate, "
            "so training is several times slower than with float32."
        )
    train = model.config.train.model_copy(update={"precision": precision})
    model.config = model.config.model_copy(update={"train": train})
    model.trains_in_bfloat16 = precision == "bfloat16"
