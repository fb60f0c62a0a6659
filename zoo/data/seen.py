"""The samples that a model has seen, so that it is never tested on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from zoo.data.dataset import SPLITS, Dataset
from zoo.data.sketches import ROUNDING, SIZE, Index, Ruler, hashes, measure
from zoo.io.arrays import Array

TRAIN, VALID, TEST, UNUSED, UNKNOWN = range(5)
_NAMES = np.array([*SPLITS, "", "test"], dtype=object)
_ARRAYS = ("codes", "ids", "groups", "sketches")
_NO_GROUP = hashes([""])[0]


def _codes(split: Array) -> Array:
    return np.select([split == name for name in SPLITS], range(3), UNUSED).astype(np.uint8)


def _groups(dataset: Dataset) -> Array:
    return np.full(len(dataset), _NO_GROUP) if dataset.groups is None else hashes(dataset.groups)


def _lookup(keys: Array, among: Array) -> Array:
    """[N]: the first place of each key in `among`, or -1."""
    values, firsts = np.unique(among, return_index=True)
    places = np.searchsorted(values, keys)
    return np.where(np.append(values, 0)[places] == keys, np.append(firsts, -1)[places], -1)


@dataclass(frozen=True, eq=False)
class Seen:
    """The split's code, hashed id and hashed group of each row [S], training rows first.
    Only training and validation rows have `sketches` [F, modalities, SIZE]."""

    codes: Array
    ids: Array
    groups: Array
    sketches: Array
    rulers: Mapping[str, Ruler]

    @classmethod
    def of(cls, dataset: Dataset, split: Array, earlier: "Seen | None" = None) -> "Seen":
        """`earlier` is what the starting weights had seen."""
        codes = _codes(split)
        rows = np.argsort(codes, kind="stable")
        train, fitted = rows[codes[rows] == TRAIN], rows[codes[rows] < TEST]
        kept = earlier.rulers if earlier else {}
        rulers = {n: kept.get(n) or Ruler.of(m, train) for n, m in dataset.modalities.items()}
        sketches = measure(dataset.modalities, rulers, fitted)[0]
        own = [codes[rows], hashes(dataset.ids[rows]), _groups(dataset)[rows], sketches]
        if earlier:
            # Its rows lack any modality that is new, and are known there by id and group alone.
            count = len(earlier.sketches)
            widened = np.zeros((count, *sketches.shape[1:]), np.float32)
            widened[:, [list(rulers).index(name) for name in kept]] = earlier.sketches
            earlier = replace(earlier, sketches=widened)
            own = [
                np.concatenate([getattr(earlier, name)[:count], values])
                for name, values in zip(_ARRAYS, own, strict=True)
            ]
            order = np.argsort(own[0], kind="stable")
            own = [values[order[: len(values)]] for values in own]
        return cls(own[0], own[1], own[2], own[3], rulers)

    def of_modalities(self, names: Sequence[str]) -> "Seen":
        sketches = self.sketches[:, [list(self.rulers).index(name) for name in names]]
        return replace(self, sketches=sketches, rulers={name: self.rulers[name] for name in names})

    def arrays(self) -> dict[str, Array]:
        arrays = {f"seen.{name}": getattr(self, name) for name in _ARRAYS}
        for number, ruler in enumerate(self.rulers.values()):
            arrays[f"seen.ruler.{number}"] = np.hstack([ruler.centre, ruler.scale, ruler.bits])
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], widths: Mapping[str, int]) -> "Seen":
        rulers = {}
        for number, (name, width) in enumerate(widths.items()):
            values = np.array(arrays[f"seen.ruler.{number}"], np.float64).reshape(2 * width + 1)
            rulers[name] = Ruler(values[:width], values[width:-1], float(values[-1]))
        codes, ids, groups, sketches = (arrays[f"seen.{name}"].copy() for name in _ARRAYS)
        fits = sketches.shape == ((codes < TEST).sum(), len(widths), SIZE) and len(sketches)
        if not (fits and codes.shape == ids.shape == groups.shape and codes.max() <= UNUSED):
            raise ValueError("its record of the training rows does not hold together")
        return cls(codes, ids, groups, sketches, rulers)

    def _by_values(self, sketches: Array, bits: Array, present: Array) -> Array:
        """[N] codes. A row is compared in the modalities that it has."""
        codes = np.full(len(bits), UNKNOWN)
        patterns, inverse = np.unique(present, axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            if pattern.any():
                rows = np.flatnonzero(inverse.ravel() == number)
                index = Index(self.sketches[:, pattern].reshape(len(self.sketches), -1))
                found = index.find(sketches[rows][:, pattern].reshape(len(rows), -1))
                sure = (found >= 0) & (bits[rows] > index.telling_bits)
                codes[rows[sure]] = self.codes[found[sure]]
        return codes

    def _by_ids(self, ids: Array, sketches: Array, present: Array, numbered: bool) -> Array:
        """[N] codes. Ids count only if the values under them resemble the saved ones, since
        other data may be numbered in the same way."""
        found = _lookup(ids, self.ids)
        last = len(self.ids) - 1 - _lookup(ids, self.ids[::-1])
        known = np.flatnonzero(found >= 0)
        found[known[self.codes[found[known]] != self.codes[last[known]]]] = -1  # in two splits
        rows = np.flatnonzero((found >= 0) & (found < len(self.sketches)) & present.any(axis=1))
        if not len(rows):
            return np.where(numbered | (found < 0), UNKNOWN, self.codes[found])

        def distances(own: Array, saved: Array) -> Array:
            gaps = (sketches[own] - self.sketches[saved]) * present[own, :, None]
            return np.asarray(np.square(gaps).sum(axis=(1, 2)) / present[own].sum(axis=1))

        rng = np.random.default_rng(0)
        strangers = rng.choice(rows, 2000), rng.integers(len(self.sketches), size=2000)
        apart = distances(*strangers)[found[strangers[0]] != strangers[1]]
        bar = np.quantile(apart, 0.01) if len(apart) else 0
        close = distances(rows, found[rows]) <= bar + ROUNDING**2
        if close.mean() < 0.6:
            return np.full(len(ids), UNKNOWN)
        _, inverse, counts = np.unique(ids, return_inverse=True, return_counts=True)
        found[rows[~close & (numbered | (counts[inverse[rows]] > 1))]] = -1
        return np.where(found < 0, UNKNOWN, self.codes[found])

    def _by_groups(self, groups: Array) -> Array:
        """[N] codes, unless training itself shared groups with its held-out rows."""
        used = (self.groups != _NO_GROUP) & (self.codes < UNUSED)
        held_out = TEST if (self.codes == TEST).any() else VALID
        fitted, held = (
            self.groups[used & c] for c in (self.codes < held_out, self.codes == held_out)
        )
        if np.isin(held, fitted).any():
            return np.full(len(groups), UNKNOWN)
        return np.asarray(np.append(self.codes[used], UNKNOWN)[_lookup(groups, self.groups[used])])

    def recognise(self, dataset: Dataset, copies_apart: bool = True) -> Array:
        """[N]: each row's code in training, by its values, its id or else its group."""
        rows = np.arange(len(dataset))
        sketches, bits = measure(dataset.modalities, self.rulers, rows)
        present = np.stack([dataset.modalities[name].lengths > 0 for name in self.rulers], axis=1)
        numbered = bool((dataset.ids == rows.astype(str)).all())
        by_ids = self._by_ids(hashes(dataset.ids), sketches, present, numbered)
        by_values = self._by_values(sketches, bits, present)
        # Without one of its modalities, a test row may look like a training row.
        id_decides = (by_ids < UNKNOWN) & (
            not copies_apart or ~present.all(axis=1) & ~np.bool_(numbered)
        )
        codes = np.where(id_decides | (by_values == UNKNOWN), by_ids, by_values)
        return np.where(codes == UNKNOWN, self._by_groups(_groups(dataset)), codes)

    def apply(self, dataset: Dataset, cross_validated: bool, copies_apart: bool) -> Array | None:
        """Each row's split: as in training if it is recognised, and else the data's own, or
        test. None for new data without splits."""
        codes, own = self.recognise(dataset, copies_apart), dataset.split
        if (codes == UNKNOWN).all():
            return own
        if own is None:
            return np.asarray(_NAMES[codes])
        left_out = (codes == UNUSED) & (own != "test")
        as_saved = (own != "") & (cross_validated | (codes < TEST) | left_out)
        return np.where(as_saved, _NAMES[codes], own)


@dataclass(frozen=True, eq=False)
class DrawnSplit:
    """What format 1 keeps: a drawn split, as each sample's exact digest and its split's code."""

    digests: Array
    codes: Array

    def arrays(self) -> dict[str, Array]:
        return {"split.digests": self.digests, "split.codes": self.codes}

    def apply(self, dataset: Dataset, cross_validated: bool, copies_apart: bool) -> Array | None:
        """As `Seen.apply`, for exact copies."""
        if dataset.split is not None and "valid" in dataset.split and not cross_validated:
            return dataset.split
        saved = _NAMES[self.codes]
        if not np.array_equal(dataset.digests, self.digests):
            # Of identical samples, the one nearest to training decides.
            order = np.argsort(self.codes, kind="stable")
            found = _lookup(dataset.digests, self.digests[order])
            if (found < 0).all():
                return dataset.split
            saved = np.where(found < 0, "test", saved[order][found])
        if dataset.split is None or cross_validated:
            return np.asarray(saved)
        return np.where((dataset.split == "train") & (saved == "valid"), saved, dataset.split)


def read_seen(arrays: dict[str, Array], widths: Mapping[str, int]) -> Seen | DrawnSplit | None:
    """Take the record of a model's rows out of its checkpoint's arrays."""
    names: Sequence[str] = [name for name in arrays if name.startswith(("seen.", "split."))]
    own = {name: arrays.pop(name) for name in names}
    if "split.codes" in own:
        digests, codes = own["split.digests"].copy(), own["split.codes"].copy()
        if digests.shape != codes.shape or codes.max() > UNUSED:
            raise ValueError("its record of the split does not hold together")
        return DrawnSplit(digests, codes)
    return Seen.from_arrays(own, widths) if own else None
