"""The weights that a run cannot change, which it need neither copy nor write down."""

from weakref import WeakKeyDictionary

from torch import Tensor

from zoo.model.checkpoint import checksum
from zoo.model.composed import Model
from zoo.model.weights import on_host
from zoo.training.optimisation import Optimiser

_checksums: WeakKeyDictionary[Optimiser, str] = WeakKeyDictionary()


def fixed_weights(model: Model, optimiser: Optimiser) -> dict[str, Tensor]:
    """The untrained parameters of the parts that are frozen or pretrained, as in `state_dict`.
    Any other part may be updating its own by hand."""
    parts = [p for place, p in model.named_parts.items() if place in model.frozen or p.assets()]
    fixed = {weight for part in parts for weight in part.parameters()} - {*optimiser.parameters}
    return {k: v.detach() for k, v in model.state_dict(keep_vars=True).items() if v in fixed}


def fixed_checksum(model: Model, optimiser: Optimiser) -> str:
    """Computed once for a run."""
    if optimiser not in _checksums:
        _checksums[optimiser] = checksum(on_host(fixed_weights(model, optimiser)))
    return _checksums[optimiser]


def snapshot(model: Model, optimiser: Optimiser) -> dict[str, Tensor]:
    """A `state_dict` that further training leaves as it is."""
    fixed = fixed_weights(model, optimiser)
    return {k: v if k in fixed else v.clone() for k, v in model.state_dict().items()}
