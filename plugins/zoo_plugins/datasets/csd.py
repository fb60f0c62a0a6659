from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from zoo.data import Array, Dataset, Modality, Reader, Source, as_strings
from zoo.errors import ZooError, listing
from zoo_plugins.datasets import benchmarks, hdf5
from zoo_plugins.datasets.accounting import LABEL, TRANSCRIPT, Use, account_files, relative
from zoo_plugins.datasets.csd_files import (
    Sequence,
    choose_features,
    find_folds,
    is_csd,
    subfolders,
)
from zoo_plugins.datasets.csd_samples import Samples


def _name_labels(
    files: list[Sequence], values: Array, reading: benchmarks.Reading
) -> benchmarks.Labels:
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
            benchmarks.by_width(own, reading, stated_order)
            if known
            else benchmarks.unnamed(own, names)
        )
    return labels


def _refuse_twins(used: list[Sequence], sequences: list[Sequence]) -> None:
    for one in used:
        for other in sequences:
            if other.is_copy_of(one) and other.rank == one.rank:
                raise ZooError(
                    f"{one.name} and {other.name} play the same part. Give a folder that has only "
                    "one of them, or choose the feature files with data.files."
                )


def _account(
    source: Source, sequences: list[Sequence], samples: Samples, uses: dict[Path, Use]
) -> None:
    used: dict[Sequence, Use] = dict.fromkeys(samples.labels, LABEL)
    if samples.words:
        used[samples.words] = TRANSCRIPT if "text" in samples.features else ("input", "text")
    used |= {sequence: ("input", name) for name, sequence in samples.features.items()}
    for sequence in sequences:
        if sequence in used:
            sequence.account(source, used[sequence])
        elif sequence.is_labels or sequence.is_words:
            uses[sequence.path] = ("unused", "the labels and words come from other files")
        else:
            uses[sequence.path] = ("unused", "other features are read; data.files chooses them")
    account_files(source, uses | {sequence.path: use for sequence, use in used.items()})


class CSD(Reader):
    """A folder of CMU SDK .csd files, such as CMU-MOSI, CMU-MOSEI and POM.

    Each row of the labels file is a sample, `video[row]`. Features are averaged over each word,
    with zeros for a word that no frame overlaps, and the words are cut to the labels' intervals.
    A segment without any frame of a modality is kept, with that modality absent. Splits come
    from a JSON file of video ids by fold, in the folder or under `folds`. The .csd files may lie in
    subfolders.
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
    def _candidates(source: Source) -> list[Path]:
        if source.head:
            return [source.path]
        folders = [] if benchmarks.is_first_format(source.reading) else subfolders(source)
        deeper = sorted(path for folder in folders for path in folder.glob("[!.]*.[cC][sS][dD]"))
        deeper = [path for path in deeper if path.is_file()]
        return [path for path in source.files if path.suffix.lower() != ".h5"] + deeper

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return any(map(is_csd, cls._candidates(source)))

    def read(self, source: Source) -> Dataset:
        names = {path: relative(source, path) for path in self._candidates(source)}
        for path in [*subfolders(source), *names]:
            source.watch(path)
        paths = [path for path in names if is_csd(path)]
        if broken := [names[p] for p in names if p.suffix.lower() == ".csd" and p not in paths]:
            raise ZooError(f"{listing(broken)} is damaged, or is no .csd file. Download it again.")
        if not paths:
            raise ZooError("It holds no .csd file.")
        with ExitStack() as stack:
            sequences = [Sequence(p, names[p], stack.enter_context(hdf5.opened(p))) for p in paths]
            return self._assemble(source, sorted(sequences, key=lambda sequence: sequence.rank))

    def _words(
        self, others: list[Sequence], features: dict[str, Sequence], reading: benchmarks.Reading
    ) -> Sequence | None:
        """What times the steps. It is of the same kind as in training, or they would differ."""
        strings = next((s for s in others if s.is_words and "phone" not in s.names), None)
        kinds = {"words": strings, "word vectors": features.get("text")}
        first = next((kind for kind, sequence in kinds.items() if sequence), "")
        if self.align != "words":
            return kinds.get(first)
        kind = reading.setdefault("timing", first)
        if kind and not kinds[kind]:
            raise ZooError(
                f"The training data was aligned to its {kind}, and there is no such file here. "
                "Add it to the folder."
            )
        return kinds.get(kind)

    def _assemble(self, source: Source, sequences: list[Sequence]) -> Dataset:
        reading = source.reading
        labels = [
            sequence
            for number, sequence in enumerate(sequences)
            if sequence.is_labels and not any(map(sequence.is_copy_of, sequences[:number]))
        ]
        labels.sort(key=lambda sequence: sequence.width == 6)
        others = [sequence for sequence in sequences if not sequence.is_labels]
        numeric = [sequence for sequence in others if not sequence.is_words]
        features = choose_features(numeric, self.files, reading.get("features", {}))
        reading.setdefault("features", {name: s.root_name for name, s in features.items()})
        words = self._words(others, features, reading)
        if not (features or words):
            raise ZooError(
                f"It holds only {listing(s.name for s in sequences)}, with "
                f"{len(sequences[0].entries):,} videos and no features. Give the folder that has "
                "the labels and the features together."
            )
        samples = Samples(labels, words, features, self.align == "words", self.pauses, reading)
        _refuse_twins([s for s in samples.used if not (self.files and s in numeric)], sequences)
        uses: dict[Path, Use] = {}
        folds = find_folds(source, self.folds, samples.used[0].entries.keys(), uses)
        for video in sorted({video for sequence in samples.used for video in sequence.entries}):
            samples.add_video(video, in_a_fold=folds is None or video in folds)
        if not samples.ids:
            reasons = dict.fromkeys(reason for _, reason in samples.dropped)
            raise ZooError(f"No sample is left: {listing(reasons, 3)}.")
        inputs = {name: growing.modality() for name, growing in samples.modalities.items()}
        if samples.transcripts and "text" not in inputs:
            inputs = {"text": Modality.from_texts(samples.transcripts), **inputs}
        named, notes = _name_labels(labels, np.concatenate(samples.values), reading), []
        _account(source, sequences, samples, uses)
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
