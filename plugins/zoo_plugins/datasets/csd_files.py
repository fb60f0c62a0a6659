"""The files of a CMU SDK folder: what each holds, its part in the data set, and the folds."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Source, as_strings, split_name
from zoo.errors import ZooError, listing, unknown
from zoo_plugins.datasets import hdf5
from zoo_plugins.datasets.accounting import Use, account, visible
from zoo_plugins.datasets.intervals import Timed

# For each modality, the names of its feature sets, the usual choice first.
_FEATURE_SETS = {
    "text": ("wordvectors", "glove", "bert", "text", "language"),
    "audio": ("covarep", "coavarep", "opensmile", "audio", "acoustic"),
    "vision": ("facet42", "facet", "openface", "visual", "vision", "video"),
}


def _root_name(file: Any) -> str | None:
    groups = ((name, node) for name, node in file.items() if hasattr(node, "keys"))
    return next((name for name, node in groups if hasattr(node.get("data"), "keys")), None)


def is_csd(path: Path) -> bool:
    if not hdf5.is_hdf5(path):
        return False
    with hdf5.opened(path) as file:
        return _root_name(file) is not None


def subfolders(source: Source) -> list[Path]:
    """Those up to two levels down, where the SDK's recipes put their files."""
    inside = visible(source.path) if source.content is None else []
    folders = [path for path in inside if path.is_dir()]
    return folders + [path for folder in folders for path in folder.glob("[!.]*/")]


def _number(entry: str) -> list[int]:
    return [int(k) for k in re.findall(r"\[(\d+)\]", entry)]


class Sequence:
    """One open .csd file, read a video at a time."""

    def __init__(self, path: Path, name: str, file: Any) -> None:
        """`name` is its path within the source."""
        self.path, self.name, self.file, self.root_name = path, name, file, _root_name(file)
        self.root = file[self.root_name]
        self.data = self.root["data"]
        self.names = re.sub(r"[^a-z0-9]", "", f"{self.root_name} {path.stem}".lower())
        self.entries: dict[str, list[str]] = defaultdict(list)
        for entry in sorted(self.data, key=_number):
            self.entries[entry.partition("[")[0]].append(entry)
        if not self.entries:
            raise ZooError(f"{name} has no entries.")
        features = next(
            (f for e in self.data.values() if (f := e["features"]).size), np.zeros((0, 1))
        )
        self.is_words, self.width = features.dtype.kind in "OS", int(np.prod(features.shape[1:]))

    @property
    def is_labels(self) -> bool:
        return "label" in self.names

    @property
    def rank(self) -> tuple[int, bool]:
        """Of two copies the lower is read: the nearer one, then the one that is not yet aligned."""
        return self.name.count("/"), "/" in self.name and "[" in next(iter(self.data))

    def is_copy_of(self, other: "Sequence") -> bool:
        """Whether the two play one part, in different folders."""
        both_labels = self.is_labels and other.is_labels and self.width == other.width
        alike = both_labels or self.path.name == other.path.name
        return alike and self.path.parent != other.path.parent

    def account(self, source: Source, use: Use) -> None:
        """Enter its keys in the ledger. `*` stands for each entry."""
        root = self.root_name
        keys = [key for key in self.file if key != root]
        keys += [f"{root}/{key}" for key in self.root if key != "data"]
        keys += [f"{root}/data/*/{key}" for entry in self.data.values() for key in entry]
        uses: dict[str, Use] = {f"{root}/metadata": ("role", "metadata")}
        uses |= {f"{root}/data/*/features": use, f"{root}/data/*/intervals": ("role", "time")}
        account(source, keys, uses, self.name)

    def metadata(self, key: str) -> Any:
        node = self.root.get(f"metadata/{key}")
        text = "" if node is None else as_strings(np.ravel(hdf5.read_array(node)))[0]
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        return text

    def entry(self, name: str) -> Timed:
        features, intervals = (hdf5.read_array(self.data[name][key]) for key in Timed._fields)
        if features.size != len(features) * self.width or intervals.size != 2 * len(features):
            raise ZooError(
                f"In {self.name}, {name} has features {features.shape} and intervals "
                f"{intervals.shape}, where (T, {self.width}) and (T, 2) are expected."
            )
        return Timed(features.reshape(-1, self.width), intervals.reshape(-1, 2).astype(np.float64))

    def video(self, video: str) -> Timed:
        """All of a video's rows, sorted by start."""
        pieces = [self.entry(name) for name in self.entries[video]]
        if len(pieces) == 1:
            return pieces[0].in_order()
        merged = Timed(*map(np.concatenate, zip(*pieces, strict=True)))
        # Segments that overlap each hold a copy of the rows that they share.
        return merged.take(np.unique(merged.intervals, axis=0, return_index=True)[1])


def choose_features(
    sequences: list[Sequence], chosen: Mapping[str, str] | None, earlier: Mapping[str, str]
) -> dict[str, Sequence]:
    """One file for each known modality, and each unknown feature set as a modality of its own.

    Of files that fit alike, the first is taken. `earlier` has the root names used in training.
    """
    by_file = {s.path.name: s for s in reversed(sequences)} | {s.name: s for s in sequences}
    if chosen:
        for file in set(chosen.values()) - by_file.keys():
            raise unknown("feature file in data.files:", file, by_file)
        return {name: by_file[file] for name, file in chosen.items()}
    features: dict[str, Sequence] = {}
    others = list(sequences)
    for modality, names in _FEATURE_SETS.items():
        fitting = [sequence for name in names for sequence in others if name in sequence.names]
        fitting.sort(key=lambda s: (s.root_name != earlier.get(modality), s.rank))
        features |= {modality: fitting[0]} if fitting else {}
        others = [sequence for sequence in others if sequence not in fitting]
    for sequence in others:
        features.setdefault(sequence.path.stem, sequence)
    return features


def _fold_sets(path: Path) -> list[dict[str, str]]:
    """Each set of folds in a JSON file, as the split of each video."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{path} is not valid JSON ({error}).") from error
    sets = []
    for folds in [content, *content.values()] if isinstance(content, dict) else []:
        entries = folds.items() if isinstance(folds, dict) else ()
        named = [(key, videos) for key, videos in entries if isinstance(videos, list | dict)]
        pairs = {(str(v), s) for key, videos in named if (s := split_name(key)) for v in videos}
        if len(dict(pairs)) < len(pairs):
            twice = sorted(video for video, split in pairs - dict(pairs).items())
            raise ZooError(f"In {path.name}, {listing(twice, 5)} is in more than one fold.")
        sets += [dict(pairs)] if pairs else []
    return sets


def find_folds(
    source: Source, given: str | None, videos: Collection[str], uses: dict[Path, Use]
) -> dict[str, str] | None:
    """From the given file or one in the folder, the set of folds that best matches the videos.
    What becomes of each JSON file is added to `uses`."""
    paths = [path for path in source.files if path.suffix.lower() == ".json"]
    uses |= dict.fromkeys(paths, ("unused", "the folds are not taken from it"))
    if given:
        beside = source.path / given
        paths = [source.watch(beside if beside.exists() else Path(given).expanduser())]
    sets = [(path, folds) for path in paths for folds in _fold_sets(path)]
    if sets := [(path, folds) for path, folds in sets if folds.keys() & videos]:
        path, best = max(sets, key=lambda found: len(found[1].keys() & videos))
        uses[path.parent.resolve() / path.name] = ("role", "split")
        return best
    if given:
        raise ZooError(f"{given} has no train, valid and test lists with any of these videos.")
    ordered = sorted(videos)
    if len(ordered) == 93 and (ordered[52], ordered[61]) == ("WKA5OygbEKI", "c5xsKMxpXnc"):
        return dict(
            zip(ordered, ["train"] * 52 + ["valid"] * 10 + ["test"] * 31, strict=True)
        )  # MOSI
    return None
