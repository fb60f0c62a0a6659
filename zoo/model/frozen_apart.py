"""A checkpoint in two files, so that the runs of a study can share the one with frozen weights."""

from pathlib import Path

from zoo.model import checkpoint
from zoo.model.composed import Model
from zoo.model.weights import write_tensors

FEWEST_BYTES = 2**24


def save(model: Model, folder: Path) -> bool:
    """Write both files, unless too few weights are frozen. Returns whether it did."""
    fixed = {k: v for k, v in model.named_parameters() if not v.requires_grad}
    if sum(weight.nbytes for weight in fixed.values()) < FEWEST_BYTES:
        return False
    tensors, facts = checkpoint.contents_with_seen(model)
    facts |= {"sha256": checkpoint.checksum(tensors), "frozen_apart": True}
    # A weight is not saved as it is if an adapter has been merged into it.
    same = [k for k, v in fixed.items() if k in tensors and tensors[k].equal(v.cpu())]
    frozen = {name: tensors.pop(name) for name in same}
    write_tensors(folder / checkpoint.FROZEN, "set of frozen weights", frozen, {})
    write_tensors(folder / checkpoint.TRAINED, checkpoint.KIND, tensors, facts)
    return True
