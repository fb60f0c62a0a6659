from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from zoo.data import Array, Dataset, Modality, Reader, Source, as_strings
from zoo.errors import ZooError, listing
from zoo_plugins.datasets import benchmarks, hdf5
from zoo_plugins.datasets.csd_files import Sequence, choose_features, find_folds, is_csd
from zoo_plugins.datasets.csd_samples import Samples


def _name_labels(files: list[Sequence], values: Array) -> benchmarks.Labels:
    labels, start = benchmarks.Labels(), 0
    for sequence in files:
        own, start = values[:, start : start + sequence.width], start + sequence.width
        stated = sequence.metadata("dimension names")
        names = [str(name).lower() for name in stated] if isinstance(stated, list) else []
        names = names if len(set(names)) == len(names) == sequence.width else []
        stated_order = (
            names[-6:] if set(names[-6:]) == set(benchmarks.EMOTIONS) else benchmarks.EMOTIONS
        )
        about = f"{sequence.names} {names} {sequence.metadata('dataset name')}".lower()
        is_benchmark = any(
            word in about for word in ("mosi", "mosei", "pom", "opinion", "sentiment", "emotion")
        )
        known = sequence.width in (1, 6, 7, 16, 17) and (
            is_benchmark or (sequence.width > 1 and not names)
        )
        labels += (
            benchmarks.by_width(own, stated_order) if known else benchmarks.unnamed(own, names)
        )
    return labels


class CSD(Reader):
    """A folder of CMU SDK .csd files, such as CMU-MOSI, CMU-MOSEI and POM.

    Each row of the labels file is a sample, `video[row]`. Features are averaged over each word,
    with zeros for a word that no frame overlaps, and the words are cut to the labels' intervals.
    A segment without any frame of a modality is kept, with that modality absent. Splits come
    from a JSON file of video ids by fold, in the folder or under `folds`.
    """

    slow = True

    def __init__(
        self,
        *,
        align: Annotated[Literal["words", "segments"], "`segments` keeps every frame"] = "words",
        folds: Annotated[str | None, "a JSON file of video ids by fold"] = None,
        files: Annotated[dict[str, str] | None, "each modality's file; by default by name"] = None,
        pauses: Annotated[bool, "keep the pause tokens `sp` as words"] = False,
    ) -> None:
        self.align, self.folds, self.files, self.pauses = align, folds, files, pauses

    @staticmethod
    def _paths(source: Source) -> Iterator[Path]:
        for path in [source.path] if source.head else source.files:
            if (source.head or path.suffix.lower() != ".h5") and is_csd(path):
                yield path

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return any(cls._paths(source))

    def read(self, source: Source) -> Dataset:
        paths = list(self._paths(source))
        if broken := [
            p.name for p in source.files if p.suffix.lower() == ".csd" and p not in paths
        ]:
            raise ZooError(f"{listing(broken)} is damaged, or is no .csd file. Download it again.")
        with ExitStack() as stack:
            sequences = [Sequence(path, stack.enter_context(hdf5.opened(path))) for path in paths]
            return self._assemble(source, sequences)

    def _assemble(self, source: Source, sequences: list[Sequence]) -> Dataset:
        labels = sorted((s for s in sequences if "label" in s.names), key=lambda s: s.width == 6)
        others = [sequence for sequence in sequences if sequence not in labels]
        features = choose_features([s for s in others if not s.is_words], self.files)
        words = next(
            (s for s in others if s.is_words and "phone" not in s.names), features.get("text")
        )
        if not (features or words):
            raise ZooError(
                f"It holds only {listing(s.path.name for s in sequences)}, with "
                f"{len(sequences[0].entries):,} videos and no features. Give the folder that has "
                "the labels and the features together."
            )
        samples = Samples(labels, words, features, self.align == "words", self.pauses)
        folds = find_folds(source, self.folds, samples.used[0].entries.keys())
        for video in sorted({video for sequence in samples.used for video in sequence.entries}):
            samples.add_video(video, in_a_fold=folds is None or video in folds)
        if not samples.ids:
            reasons = dict.fromkeys(reason for _, reason in samples.dropped)
            raise ZooError(f"No sample is left: {listing(reasons, 3)}.")
        inputs = {name: growing.modality() for name, growing in samples.modalities.items()}
        if samples.transcripts and "text" not in inputs:
            inputs = {"text": Modality.from_texts(samples.transcripts), **inputs}
        named = _name_labels(labels, np.concatenate(samples.values))
        notes = [
            f"{s.path.name} is not used; data.files can choose it."
            for s in sequences
            if s not in samples.used
        ]
        if folds is None and labels:
            notes.append(
                "No folds were found. For the standard ones, pass --set data.folds=FILE.json."
            )
        return Dataset(
            inputs,
            named.columns,
            named.sets,
            np.array(samples.ids),
            split=None if folds is None else np.array([folds[video] for video in samples.videos]),
            groups=np.array(samples.videos),
            transcripts=as_strings(samples.transcripts) if samples.transcripts else None,
            layout=f"CMU SDK .csd, aligned to {'words' if samples.by_word else 'segments'}",
            dropped=samples.dropped,
            notes=named.notes + notes,
        )

    @classmethod
    def example(cls, folder: Path) -> Path:
        import h5py

        for name, rows in {"Labels": 2, "COVAREP": 8}.items():
            with h5py.File(folder / f"{name}.csd", "w") as file:
                edges = np.linspace(0, 4, rows + 1)
                file[f"{name}/data/video/intervals"] = np.stack([edges[:-1], edges[1:]], axis=1)
                file[f"{name}/data/video/features"] = np.random.default_rng(0).random((rows, 1))
        return folder
