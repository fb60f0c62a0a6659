"""Drawing the splits that a data set lacks, and keeping them apart. Labels play no part."""

import numpy as np

from zoo.config import DataConfig
from zoo.data.dataset import SPLITS, Dataset
from zoo.data.sketches import linked
from zoo.errors import ZooError, warn
from zoo.io.arrays import Array

_FEWEST_UNITS = 3


def _units_of(dataset: Dataset, groups: Array | None, copies_apart: bool) -> Array:
    groups = np.full(len(dataset), "", object) if groups is None else groups
    keys = np.where(groups == "", "id " + dataset.ids, "group " + groups)
    names, owners = np.unique(keys, return_inverse=True)
    if not copies_apart or (groups != "").all():
        return owners
    # Copies do not link groups, since a chain of them could join all into one.
    firsts = dataset.whole.copies
    free = (groups == "") & (groups[firsts] == "")
    return np.asarray(linked(len(names), owners[free], owners[firsts[free]])[owners])


def _units_and_note(dataset: Dataset, copies_apart: bool) -> tuple[Array, str | None]:
    """The note says how the conversations have changed the units."""
    owners = _units_of(dataset, dataset.groups, copies_apart)
    if "conversation" not in dataset.turn_columns:
        return owners, None
    named = np.flatnonzero((conversations := dataset.turns.conversations) != "")
    _, firsts, numbers = np.unique(conversations[named], return_index=True, return_inverse=True)
    if (owners[named] == (heads := owners[named[firsts[numbers]]])).all():
        return owners, None
    undo = "data.whole_conversations=false undoes that."
    whole = _units_of(dataset, conversations, copies_apart)
    if dataset.groups is None:
        return whole, f"A drawn split keeps each conversation whole. {undo}"
    joined = linked(len(dataset), owners[named], heads)[owners]
    sizes = np.unique(joined, return_counts=True)[1]
    if len(sizes) >= _FEWEST_UNITS and 2 * sizes.max() <= len(dataset):
        return joined, f"A drawn split keeps groups together that share a conversation. {undo}"
    return whole, (
        "Most groups are linked by conversations, so a drawn split keeps each conversation whole "
        f"and not each group. {undo}"
    )


def units(dataset: Dataset, copies_apart: bool = True) -> Array:
    """[N] numbers of the units that stay on one side: conversations and groups, or else rows with
    one id and their copies."""
    return _units_and_note(dataset, copies_apart)[0]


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


def fold_numbers(owners: Array, folds: int, rng: np.random.Generator) -> Array:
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


def shared_rows(dataset: Dataset, split: Array) -> Array:
    """[N], true for the rows that have a copy in a later one of train, valid and test."""
    ranks = np.select([split == name for name in SPLITS], range(3), default=-1)
    latest = np.full(len(dataset), -1)
    np.maximum.at(latest, dataset.copies, ranks)
    return np.asarray((ranks >= 0) & (ranks < latest[dataset.copies]))


def complete_split(dataset: Dataset, config: DataConfig) -> Array:
    """Each row's split [N], drawn where the data has none. `separate` finishes it."""
    split = (
        np.full(len(dataset), "train", object) if dataset.split is None else dataset.split.copy()
    )
    apart = config.duplicates == "apart"
    if "valid" in split and not config.cv_folds:
        # Validation rows that only repeat the test rows are as good as none.
        if not (apart and shared_rows(dataset.whole, split)[split == "valid"].all()):
            return split
        split[split == "valid"] = ""
    owners, note = (
        _units_and_note(dataset, apart)
        if config.whole_conversations
        else (_units_of(dataset, dataset.groups, apart), None)
    )
    if note:
        warn(note)
    rng = np.random.default_rng(config.split_seed)
    if config.cv_folds:
        if config.cv_fold >= config.cv_folds:
            raise ZooError(f"data.cv_fold counts from 0, so it must be below {config.cv_folds}.")
        numbers = fold_numbers(owners[split != ""], config.cv_folds, rng)
        split[split != ""] = np.where(numbers == config.cv_fold, "test", "train")
    elif dataset.split is None and config.test_fraction:
        split[_hold_out(owners, config.test_fraction, 2, rng)] = "test"
    if len(train := np.flatnonzero(split == "train")):
        split[train[_hold_out(owners[train], config.valid_fraction, 1, rng)]] = "valid"
    return split


def separate(dataset: Dataset, split: Array) -> Array:
    """The split without the rows whose copies are held out. The test rows stay as they are."""
    kept = np.where(shared_rows(dataset, split), "", split)
    for name in ("train", "valid"):
        if name in split and name not in kept:
            raise ZooError(
                f"Every {name} row has a copy among the held-out rows, so a score would say "
                "nothing of new data. Split the data anew, or pass --set data.duplicates=keep."
            )
    return kept


def overlaps(keys: Array | None, split: Array | None) -> dict[str, list[str]]:
    """The ids or groups that occur in more than one split, with those splits."""
    if keys is None or split is None:
        return {}
    members = {name: set(keys[split == name]) - {""} for name in SPLITS}
    train, valid, test = members.values()
    shared = sorted(train & valid | train & test | valid & test)
    return {key: [name for name in SPLITS if key in members[name]] for key in shared}
