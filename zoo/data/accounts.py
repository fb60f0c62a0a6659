"""The ledger as it stands once inputs, targets and splits are chosen, and what else to say."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from zoo.data.categories import indicator_columns
from zoo.data.dataset import Dataset
from zoo.data.giveaways import find_giveaways
from zoo.data.ledger import Entry, left_out
from zoo.data.names import name_key, names_a_label
from zoo.data.ranges import Ranges
from zoo.data.splits import overlaps
from zoo.errors import listing
from zoo.io.arrays import Array

NOT_CHOSEN = "the model does not take it"
METADATA = "it is no feature, label or role"

_MOST_NOTES = 8


def _as_read(dataset: Dataset) -> list[Entry]:
    """The reader's entries, or else what its data set shows."""
    entries = list(dataset.ledger)
    if not any(entry.kind != "row" and entry.fate == "input" for entry in entries):
        said = {name for entry in entries for name in entry.names}
        entries += [Entry("column", (n,), "input", n) for n in dataset.modalities if n not in said]
        for name in dataset.columns:
            if name not in said:
                fate = Entry("column", (name,), "role", "label")
                unused = replace(fate, fate="unused", detail=METADATA)
                entries.append(unused if name in dataset.metadata else fate)
    return entries


def _columns(dataset: Dataset, targets: Sequence[str], why: Mapping[str, str]) -> Iterator[Entry]:
    whole = dataset.whole
    promoted = {name: Entry("column", (), "role", "label") for name in targets}
    promoted |= {name: Entry("column", (), "input", name) for name in dataset.modalities}
    promoted = {name_key(name): promoted[name] for name in whole.metadata if name in promoted}
    for entry in _as_read(whole):
        if entry.fate == "input" and entry.kind != "row":
            chosen = dataset.modalities.get(entry.detail)
            reason = why.get(entry.detail, NOT_CHOSEN)
            # One file may serve several modalities, as a video does.
            served = {entry.detail, *entry.detail.split(" and ")} & whole.modalities.keys()
            if served and served.isdisjoint(dataset.modalities):
                entry = replace(entry, fate="unused", detail=reason)
            elif chosen and chosen.columns and entry.kind == "column":
                spare = set(whole.modalities.get(entry.detail, chosen).columns)
                spare = {name_key(n) for n in spare} - {
                    name_key(n) for n in (*chosen.columns, *chosen.vocabulary)
                }
                if names := tuple(name for name in entry.names if name_key(name) in spare):
                    yield replace(entry, names=names, fate="unused", detail=NOT_CHOSEN)
                    entry = replace(entry, names=tuple(n for n in entry.names if n not in names))
        elif entry.fate == "unused" and entry.kind == "column" and promoted:
            names = tuple(name for name in entry.names if name_key(name) in promoted)
            yield from (
                replace(promoted[name_key(n)], names=(n,), place=entry.place) for n in names
            )
            entry = replace(entry, names=tuple(n for n in entry.names if n not in names))
        if entry.names:
            yield entry


def _rows(dataset: Dataset, reasons: Array | None) -> Iterator[Entry]:
    by_reason = defaultdict(list)
    for sample, reason in dataset.dropped:
        by_reason[reason].append(sample)
    reasons = np.full(len(dataset), "", object) if reasons is None else reasons
    for reason in dict.fromkeys(reasons):
        by_reason[reason] += dataset.ids[reasons == reason].tolist()
    for reason, names in by_reason.items():
        yield Entry("row", tuple(names), "unused" if reason else "input", reason or "sample")


def full_ledger(
    dataset: Dataset,
    targets: Sequence[str] = (),
    row_reasons: Array | None = None,
    modality_reasons: Mapping[str, str] | None = None,
) -> list[Entry]:
    """Every file, column and row of the source, once. `row_reasons` [N] is empty for a used row."""
    return [*_rows(dataset, row_reasons), *_columns(dataset, targets, modality_reasons or {})]


def row_reasons(dataset: Dataset, labelled: Array | None, split: Array | None) -> Array:
    """[N]: why each row is neither trained on nor scored, or nothing."""
    reasons = np.full(len(dataset), "", dtype=object)
    if split is not None:
        reasons[split == ""] = "it is a copy of a held-out row"
    if dataset.split is not None:
        reasons[dataset.split == ""] = "it has no split"
    if labelled is not None:
        reasons[~labelled] = "it lacks a finite label"
    return reasons


def without_giveaways(
    dataset: Dataset, targets: tuple[str, ...], rows: Array, asked: bool
) -> tuple[Dataset, dict[str, str], list[str]]:
    """The data less the modalities that only repeat the labels of `rows`, unless they were
    `asked` for; each one's reason; and a warning about any such inputs that stay."""
    whole, single = find_giveaways(dataset, targets, rows) if targets else ([], [])
    reasons = {
        name: "its name suggests labels; data.modalities can name it"
        for name, modality in dataset.modalities.items()
        if modality.numeric and not modality.columns and names_a_label(name)
    } | dict.fromkeys(whole, "it gives the labels away; data.modalities can name it")
    rest = [name for name in dataset.modalities if name not in reasons]
    gone = {} if asked or not rest else reasons
    kept = [*(name for name in whole if name not in gone), *single]
    note = f"The input(s) {listing(kept, 6)} follow from the label alone. Check that for a leak."
    return dataset.with_inputs(rest if gone else None), gone, [note] * bool(kept)


def value_warnings(dataset: Dataset, ranges: Mapping[str, Ranges]) -> list[str]:
    """On the values that are replaced before a model sees them."""
    gaps = {name: m.non_finite for name, m in dataset.modalities.items() if m.non_finite}
    found = [
        f"{name} has {count:,} non-finite value(s). Each becomes the training mean."
        for name, count in gaps.items()
    ]
    outliers: list[str] = []
    for name, own in ranges.items():
        modality = dataset.modalities[name]
        counts = own.outside(modality) * ~indicator_columns(modality)
        outliers += [
            f"{counts[k]:,} in {modality.columns[k] if modality.columns else f'{name}[{k}]'}"
            for k in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        ]
    if outliers:
        found.append(
            f"Outliers lie far outside the training range ({listing(outliers, 4)}). They are "
            "clipped, or become the training mean if they are absurd."
        )
    return found


def split_warnings(dataset: Dataset) -> list[str]:
    found = []
    if repeated := [sample for sample, count in Counter(dataset.ids).items() if count > 1]:
        found.append(f"{len(repeated):,} id(s) occur more than once ({listing(repeated, 3)}).")
    named = dataset.turns.conversations if "conversation" in dataset.turn_columns else None
    for what, keys in (("id", dataset.ids), ("group", dataset.groups), ("conversation", named)):
        if shared := overlaps(keys, dataset.split):
            found.append(
                f"{len(shared):,} {what}(s) occur in more than one split ({listing(shared, 3)}), "
                "which may flatter the scores."
            )
    return found


def turn_warnings(dataset: Dataset, speakers: bool) -> list[str]:
    """On what the data lacks for a model with context, which may expect `speakers`."""
    turns = dataset.turns
    if not any(turns.conversations):
        return [
            "The data names no conversations, so each row is read without context. Give it a "
            "`conversation` or a `group`, or name that column in data.columns.conversation."
        ]
    lacking = speakers and not any(turns.speakers)
    return ["The model was trained with speakers, but this data has no `speaker`."] * lacking


def reading_warnings(dataset: Dataset, ledger: Sequence[Entry]) -> list[str]:
    """The reader's notes and all that is left out, in a few lines."""
    notes = list(dataset.notes)
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"There are {len(notes) - _MOST_NOTES:,} more notes on this data."]
    return [*notes, *left_out(ledger)]
