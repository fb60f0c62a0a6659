"""The codes that people write for splits."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from zoo.data import name_key, split_name
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.table.layout import ROLES
from zoo_plugins.datasets.table.sheet import Sheet

SPLITS = ("train", "valid", "test")

_SHORT = {"tr": "train", "trn": "train", "va": "valid", "vl": "valid"}
_SHORT |= dict.fromkeys(("te", "ts", "tst"), "test")
_HELD_OUT = ("holdout", "hold_out", "heldout", "held_out", "eval", "evaluation")
_COLUMNS = (*ROLES["split"], "set", "fold", "usage", "phase")
_YES, _NO = {"1", "true", "yes", "y"}, {"0", "false", "no", "n", ""}


def is_split_word(word: str) -> bool:
    return bool(split_name(word)) or name_key(word) in (*_SHORT, *_HELD_OUT)


def splits_of(words: Iterable[str]) -> dict[str, str]:
    """Each word's split, or nothing unless all have one. `eval` and `holdout` are the test split,
    or the validation split beside one."""
    found = {word: split_name(word) or _SHORT.get(name_key(word), "") for word in words}
    free = [split for split in ("test", "valid") if split not in found.values()]
    held = {code: "" for code in _HELD_OUT if code in map(name_key, found)}
    held |= dict(zip(held, free, strict=False))
    found = {word: split or held.get(name_key(word), "") for word, split in found.items()}
    return found if all(found.values()) else {}


def _numbered(counts: Counter[str]) -> dict[str, str]:
    """0, 1, 2 or 1, 2, 3 are the three splits if the first is clearly the largest, unlike folds."""
    codes = sorted(counts)
    if [code.removesuffix(".0") for code in codes] not in (["0", "1", "2"], ["1", "2", "3"]):
        return {}
    clear = counts[codes[0]] >= 1.5 * max(counts[codes[1]], counts[codes[2]])
    return dict(zip(codes, SPLITS, strict=True)) if clear else {}


def _with_splits(table: Sheet, key: str, splits: Iterable[str]) -> Sheet:
    import pyarrow as pa

    table = replace(table, columns=table.columns | {key: pa.array(splits, pa.string())})
    return table if "split" in table.columns else table.rekeyed(key, "split")


def _from_flags(table: Sheet, keys: Iterable[str]) -> Sheet:
    """Columns such as `is_test`. A row without a flag is for training, or else for testing."""
    flags = {}
    for key in keys:
        split = key.startswith("is_") and splits_of([key[3:]]).get(key[3:])
        words = [word.lower().removesuffix(".0") for word in table.strings(key)] if split else []
        if split and set(words) <= _YES | _NO:
            flags[key] = split, np.isin(words, list(_YES))
    if not flags:
        return table
    if (np.sum([rows for _, rows in flags.values()], axis=0) > 1).any():
        raise ZooError(f"In {table.name}, a row has more than one of {listing(flags)} set.")
    flagged = {split for split, _ in flags.values()}
    splits = np.full(len(table), next((s for s in ("train", "test") if s not in flagged), ""), "O")
    for split, rows in flags.values():
        splits[rows] = split
    for key in flags:
        table = _with_splits(table, key, splits)
    return table


def spell_out(
    table: Sheet, asked: str | None, taken: Sequence[str], known: dict[str, str], strict: bool
) -> Sheet:
    """With `train`, `valid` and `test` in place of codes. `asked` is the key of the column that the
    user names, and `taken` those of other roles. `known` holds the training data's codes, or
    receives them. Unless `strict`, an unclear code is no split."""
    free = [key for key in table.columns if key not in taken and not table.is_nested(key)]
    for key in [k for k in ([asked] if asked else _COLUMNS) if k in free]:
        words = table.strings(key)
        counts, is_role = Counter(words[words != ""]), key in (asked, "split")
        if all(map(split_name, counts)):
            return table
        if key.startswith("is_") and (flagged := _from_flags(table, [key])) is not table:
            return flagged
        may_be_numbers = is_role or key in ("splits", "partition")
        codes = known if counts.keys() <= known.keys() else splits_of(counts)
        codes = codes or (_numbered(counts) if may_be_numbers else {})
        if codes or (is_role and not strict):
            known.update(codes)
            return _with_splits(table, key, [codes.get(w) or split_name(w) or "" for w in words])
        if is_role and all(is_split_word(w) or not any(map(str.isalpha, w)) for w in counts):
            raise ZooError(
                f"The column {table.typed[key]} holds {listing(sorted(counts), 8)}, which does not "
                "say which rows are for training. Write train, valid and test in it, or pass "
                f"--ignore {table.typed[key]} to have a split drawn."
            )
    return table if asked or "split" in table.columns else _from_flags(table, free)
