import re
import zipfile
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from zoo.data import Array, Dataset, LabelSet, Reader, Source, as_column, as_strings, split_name
from zoo.errors import ZooError, listing, unknown
from zoo_plugins.datasets import conversations, pickled
from zoo_plugins.datasets.accounting import LABEL, Use, account, account_files, visible
from zoo_plugins.datasets.npz import read_archive
from zoo_plugins.datasets.table.clips import Clips
from zoo_plugins.datasets.table.sheet import Dialect

_MELD_EMOTIONS = ("anger", "joy", "sadness", "neutral", "disgust", "fear", "surprise")
_NO_VALENCE = -10
_MOST_UNASKED = 6


def _holds_corpora(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    return bool(names) and all(name.endswith("_corpus.npy") for name in names)


def _label_files(source: Source) -> list[Path]:
    paths = [source.path] if source.head else [p for p in source.files if p.suffix == ".npz"]
    return list(filter(_holds_corpora, paths))


def _labels(source: Source, ids: Array, entries: list[dict[str, Any]]) -> dict[str, Array]:
    """Sets without emotions or without valences hold one placeholder in their place."""
    emotion = as_column([entry.get("emo") for entry in entries])
    valence = np.array([entry.get("val", _NO_VALENCE) for entry in entries], dtype=np.float64)
    valence[valence == _NO_VALENCE] = np.nan
    has_valence = bool(np.isfinite(valence).any())
    is_meld = all(re.fullmatch(r"(train|val|test)_dia\d+_utt\d+", name) for name in ids)
    names = conversations.IEMOCAP_EMOTIONS if conversations.is_iemocap(ids) else ()
    names = source.reading.setdefault("classes", _MELD_EMOTIONS if is_meld else names)
    present = {"emotion": len(set(as_strings(emotion))) > 1 or not has_valence}
    present["valence"] = has_valence
    columns = {"emotion": conversations.as_classes(emotion, names), "valence": valence}
    return {
        name: columns[name]
        for name, has in source.reading.setdefault("labels", present).items()
        if has
    }


class MERBench(Reader):
    """A data set as MERBench and MERTools prepare it: MER2023, IEMOCAP, MELD, CH-SIMS and others.

    Give its folder, or one of its label files such as `label-6way.npz`. Each folder of `<name>.npy`
    files in `features/`, or beside the labels, is a modality. The targets are `emotion` and
    `valence`, as far as the set has them. IEMOCAP's sessions are its groups.
    """

    slow = True
    refines = ("npz", "table")

    def __init__(
        self,
        *,
        features: Annotated[
            dict[str, str] | None, "each modality's feature folder; by default all, if few"
        ] = None,
        test: Annotated[
            str | None, "the corpus to test on, as `test2`; by default the first"
        ] = None,
    ) -> None:
        self.features, self.test = features or {}, test

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return bool(_label_files(source))

    def _folders(self, source: Source, home: Path) -> tuple[dict[str, Path], list[Path]]:
        """Those of the modalities, and all that there are."""
        around = (p for place in (home, home / "features") for p in visible(source.watch(place)))
        found = {p.name: p for p in around if p.is_dir() and any(source.watch(p).glob("*.npy"))}
        chosen = self.features or source.reading.get("folders")
        if not chosen and not 0 < len(found) <= _MOST_UNASKED:
            raise ZooError(
                f"It has {len(found)} folder(s) of <name>.npy features ({listing(found)}). "
                "Name those to use, as in --set data.features.audio=FOLDER."
            )
        chosen = chosen or {re.sub(r"\W+", "_", name).lower(): name for name in found}
        for name in (Path(folder).name for folder in chosen.values()):
            if name not in found:
                raise unknown("feature folder", name, found)
        source.reading.setdefault("folders", chosen)
        return {name: found[Path(f).name] for name, f in chosen.items()}, list(found.values())

    def _splits(self, corpora: list[str]) -> dict[str, str]:
        tests = sorted(name for name in corpora if name.startswith("test"))
        if self.test and self.test not in tests:
            raise unknown("test corpus", self.test, tests)
        splits = {name: split_name(name) or "" for name in corpora if name not in tests}
        return splits | dict.fromkeys([self.test] if self.test else tests[:1], "test")

    def read(self, source: Source) -> Dataset:
        if len(paths := _label_files(source)) != 1:
            names = listing(path.name for path in paths)
            raise ZooError(f"It needs one label file, but has {names}. Give one as the source.")
        corpora = {k.removesuffix("_corpus"): v.item() for k, v in read_archive(paths[0]).items()}
        splits = self._splits(list(corpora))
        uses: dict[str, Use] = {
            f"{name}_corpus": ("role", "split")
            if name in splits
            else ("unused", "data.test picks another")
            for name in corpora
        }
        account(source, uses, uses)
        rows = [(c, name, entry) for c in splits for name, entry in corpora[c].items()]
        ids = as_strings(name for _, name, _ in rows)
        labels = _labels(source, ids, [entry for _, _, entry in rows])

        chosen, folders = self._folders(source, paths[0].parent)
        files: dict[Path, Use] = dict.fromkeys(
            folders, ("unused", "data.features does not name it")
        )
        modalities, notes = {}, []
        for name, folder in chosen.items():
            decided = source.reading.setdefault("decided", {}).setdefault(name, {})
            clips, listed = Clips(source, Dialect(), None, decided), visible(folder)
            by_id = {path.stem: path for path in listed if path.suffix == ".npy"}
            modalities[name] = clips.read(list(map(by_id.get, ids)), ids, folder.name)
            absent = ids[modalities[name].lengths == 0]
            if len(absent) == len(ids):
                raise ZooError(f"{folder.name} has no file for any of {listing(ids, 3)}.")
            note = f"{name} is absent for {len(absent):,} id(s): {listing(absent, 10)}."
            notes += [*clips.notes, *[note] * bool(len(absent))]
            files[folder] = ("input", name)
        if not source.head:
            account_files(source, {paths[0]: LABEL} | files)
        dataset = Dataset(
            modalities,
            conversations.turns_in(ids) | labels,
            [
                LabelSet((name,), "regression")
                if name == "valence"
                else LabelSet((name,), "classification", "weighted-f1")
                for name in labels
            ],
            ids,
            split=as_strings(splits[corpus] for corpus, _, _ in rows),
            groups=as_strings(name[:5] for name in ids) if conversations.is_iemocap(ids) else None,
            layout="MERBench",
            notes=notes,
        )
        return conversations.with_videos(dataset, source.reading)

    @classmethod
    def example(cls, folder: Path) -> Path:
        (features := folder / "synthetic" / "features" / "voice-UTT").mkdir(parents=True)
        corpus: Any = {f"clip{k}": {"emo": ("sad", "happy")[k % 2], "val": k / 2} for k in range(4)}
        for name, vector in zip(corpus, pickled.noise(4, 3), strict=True):
            np.save(features / f"{name}.npy", vector)
        np.savez(folder / "synthetic" / "label.npz", train_corpus=corpus)
        return folder / "synthetic"
