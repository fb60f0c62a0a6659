from collections import defaultdict
from pathlib import Path

import numpy as np

from zoo.data import Dataset, LabelSet, MediaKind, Modality, Reader, Source, media_kind, split_name
from zoo.errors import ZooError, listing

_NAMES: dict[MediaKind, str] = {"video": "vision", "sound": "audio", "image": "image"}
_MOST_DEPTH = 3
_OF_OTHER_READERS = (".csv", ".tsv", ".parquet", ".xlsx", ".jsonl", ".json", ".arff", ".gz", ".npz")


def _files(folder: Path, source: Source, depth: int = 1) -> list[Path]:
    found = []
    for path in sorted(source.watch(folder).glob("[!.]*")):
        found += (
            [path]
            if not path.is_dir()
            else _files(path, source, depth + 1)
            if depth < _MOST_DEPTH
            else []
        )
    return found


def _labels_and_splits(ids: list[str]) -> tuple[list[str], list[str]]:
    """From folders, as in `train/cat/17.jpg`."""
    folders = [sample.split("/")[:-1] for sample in ids]
    splits = [next(filter(split_name, own), "") for own in folders]
    labels = [next((name for name in own if not split_name(name)), "") for own in folders]
    return labels, splits


class Media(Reader):
    """One image, sound or video file, or a folder of them. Each is a sample, named by its path.

    Files that differ only in their suffix, such as `a.wav` and `a.jpg`, are one sample. A folder
    inside is its files' label, or their split if it is named like one. A video gives `vision` and
    `audio`; for a saved model, the files fill its modalities of the same kinds.
    """

    @classmethod
    def recognises(cls, source: Source) -> bool:
        if source.content is not None:
            return False
        if not source.path.is_dir():
            return bool(media_kind(source.path.name))
        if any(path.suffix.lower() in _OF_OTHER_READERS for path in source.files):
            return False
        files = _files(source.path, source)
        return 2 * sum(bool(media_kind(path.name)) for path in files) > len(files)

    def _names(self, source: Source, kinds: set[MediaKind]) -> dict[MediaKind, str]:
        if not source.raw_inputs:
            return {kind: name for kind, name in _NAMES.items() if kind in kinds}
        names = {}
        for kind in kinds:
            own = [name for name, wanted in source.raw_inputs.items() if wanted == kind]
            if len(own) > 1:
                raise ZooError(
                    f"The model takes several {kind}s ({listing(own)}). Give a table that says "
                    "which file is which."
                )
            names[kind] = own[0] if own else _NAMES[kind]
        return names

    def read(self, source: Source) -> Dataset:
        home = source.path if source.path.is_dir() else source.path.parent
        files = _files(home, source) if source.path.is_dir() else [source.path]
        samples: dict[str, dict[MediaKind, Path]] = defaultdict(dict)
        for path in files:
            name, kind = path.relative_to(home).as_posix(), media_kind(path.name)
            stem = name.removesuffix(path.suffix)
            if kind:
                samples[name if kind in samples[stem] else stem][kind] = path
            else:
                source.account("file", [name], "unused", "it is no image, sound or video")
        kinds = {kind for own in samples.values() for kind in own}
        names = self._names(source, kinds | {"sound"} if "video" in kinds else kinds)
        modalities = {}
        for kind, name in names.items():
            paths = [
                own.get(kind) or (own.get("video") if kind == "sound" else None)
                for own in samples.values()
            ]
            modalities[name] = Modality.from_files(kind, paths)
        for own in samples.values():
            for kind, path in own.items():
                heard = [names["sound"]] if kind == "video" and "sound" not in own else []
                served = " and ".join([names[kind], *heard])
                source.account("file", [path.relative_to(home).as_posix()], "input", served)
        labels, splits = _labels_and_splits(list(samples))
        columns = {"label": np.array(labels, dtype=object)} if any(labels) else {}
        label_sets = [LabelSet(("label",), "classification")] if columns else []
        return Dataset(modalities, columns, label_sets, np.array(list(samples)), np.array(splits))

    @classmethod
    def example(cls, folder: Path) -> Path:
        for name in ("dark/1.pgm", "light/2.pgm"):
            (path := folder / "synthetic" / name).parent.mkdir(parents=True)
            path.write_bytes(b"P5 2 2 255\n" + bytes([len(name) ** 2] * 4))
        return folder / "synthetic"
