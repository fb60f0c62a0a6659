"""Drawing the splits that a data set lacks, and recognising them later. Labels play no part."""

from dataclasses import dataclass

import numpy as np

from zoo.config import DataConfig
from zoo.data.dataset import SPLITS, Dataset
from zoo.errors import ZooError
from zoo.target import Array


def units(dataset: Dataset) -> Array:
    """[N] numbers of the units that stay on one side: groups, or else rows with one id."""
    keys = "id " + dataset.ids
    if dataset.groups is not None:
        keys = np.where(dataset.groups == "", keys, "group " + dataset.groups)
    return np.unique(keys, return_inverse=True)[1]


def _hold_out(owners: Array, fraction: float, spare: int, rng: np.random.Generator) -> Array:
    """[N], true for whole units that come close to `fraction` of the rows, leaving `spare`."""
    _, inverse, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    if len(sizes) <= spare:
        raise ZooError(
            f"Cannot draw a split from {len(sizes)} group(s) or sample(s), as each stays on one "
            "side. Add more, or give the data a `split` with train, valid and test rows."
        )
    chosen, room, left = (
        np.zeros(len(sizes), dtype=bool),
        fraction * len(owners),
        len(sizes) - spare,
    )
    for unit in rng.permutation(len(sizes)):
        if left and sizes[unit] < 2 * room:
            chosen[unit], room, left = True, room - sizes[unit], left - 1
    chosen[sizes.argmin()] |= not chosen.any()
    return chosen[inverse]


def _fold_numbers(owners: Array, folds: int, rng: np.random.Generator) -> Array:
    """[N]: each unit, from the largest down, joins the fold that is smallest so far."""
    _, inverse, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    if len(sizes) < max(3, folds):
        raise ZooError(
            f"{len(sizes)} group(s) or sample(s) are too few for {folds} folds. Use fewer."
        )
    numbers, totals, order = np.zeros(len(sizes), int), np.zeros(folds), rng.permutation(len(sizes))
    for unit in order[np.argsort(-sizes[order], kind="stable")]:
        numbers[unit] = totals.argmin()
        totals[numbers[unit]] += sizes[unit]
    return np.asarray(numbers[inverse])


def complete_split(dataset: Dataset, config: DataConfig) -> tuple[Array, bool]:
    """Each row's split [N], and whether any of it had to be drawn."""
    if dataset.split is not None and "valid" in dataset.split and not config.cv_folds:
        return dataset.split, False
    split = (
        np.full(len(dataset), "train", object) if dataset.split is None else dataset.split.copy()
    )
    owners, rng = units(dataset), np.random.default_rng(config.split_seed)
    if config.cv_folds:
        if config.cv_fold >= config.cv_folds:
            raise ZooError(f"data.cv_fold counts from 0, so it must be below {config.cv_folds}.")
        numbers = _fold_numbers(owners[split != ""], config.cv_folds, rng)
        split[split != ""] = np.where(numbers == config.cv_fold, "test", "train")
    elif dataset.split is None and config.test_fraction:
        split[_hold_out(owners, config.test_fraction, 2, rng)] = "test"
    if len(train := np.flatnonzero(split == "train")):
        split[train[_hold_out(owners[train], config.valid_fraction, 1, rng)]] = "valid"
    return split, True


def overlaps(keys: Array | None, split: Array | None) -> dict[str, list[str]]:
    """The ids or groups that occur in more than one split, with those splits."""
    if keys is None or split is None:
        return {}
    members = {name: set(keys[split == name]) - {""} for name in SPLITS}
    train, valid, test = members.values()
    shared = sorted(train & valid | train & test | valid & test)
    return {key: [name for name in SPLITS if key in members[name]] for key in shared}


@dataclass(frozen=True, eq=False)
class SavedSplit:
    """A drawn split, as each sample's digest and its index in `SPLITS` (3 for none)."""

    digests: Array
    codes: Array

    @classmethod
    def of(cls, dataset: Dataset, split: Array) -> "SavedSplit":
        codes = np.select([split == name for name in SPLITS], range(3), default=3)
        return cls(dataset.digests, codes.astype(np.uint8))

    def apply(self, dataset: Dataset, cross_validated: bool) -> Array | None:
        """The split of `dataset`, if it is the data that this one was drawn on, even reordered,
        cut or extended. Added rows count as test. For other data, its own split or None."""
        if dataset.split is not None and "valid" in dataset.split and not cross_validated:
            return dataset.split
        names = np.array([*SPLITS, ""], dtype=object)
        saved = names[self.codes]
        if not np.array_equal(dataset.digests, self.digests):
            # Of identical samples, the one nearest to training decides.
            order = np.lexsort((self.codes, self.digests))
            nearest = order[np.searchsorted(self.digests[order], dataset.digests) % len(order)]
            known = self.digests[nearest] == dataset.digests
            if known.sum() < min(len(dataset), len(order)) / 2:
                return dataset.split
            saved = np.where(known, saved[nearest], "test")
        if dataset.split is None or cross_validated:
            return saved
        return np.where((dataset.split == "train") & (saved == "valid"), saved, dataset.split)
