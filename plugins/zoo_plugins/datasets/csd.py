from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from zoo.data import Array, Dataset, Modality, Reader, Source, as_float32, as_strings
from zoo.errors import ZooError, listing
from zoo_plugins.datasets import benchmarks, hdf5
from zoo_plugins.datasets.csd_files import Sequence, choose_features, find_folds, is_csd
from zoo_plugins.datasets.intervals import EPSILON, Timed, mean_within, overlapping

_PAUSE = "sp"


class _Growing:
    """A modality that grows in place, so that it is never held twice."""

    def __init__(self, width: int) -> None:
        self.width, self.content = width, bytearray()
        self.lengths: list[int] = []

    def add(self, steps: Array, lengths: Array) -> None:
        self.content += as_float32(steps).tobytes()
        self.lengths += lengths.tolist()

    def modality(self) -> Modality:
        steps = np.frombuffer(self.content, dtype=np.float32).reshape(-1, self.width)
        return Modality.from_steps(steps, self.lengths)


def _segments(labels: list[Sequence], video: str, timing: Sequence) -> tuple[Array, Timed]:
    """A video's sample ids, labels and intervals. Without labels, each entry is one sample."""
    entries = (labels[0] if labels else timing).entries[video]
    if not labels:
        spans = [timing.entry(name).intervals for name in entries]
        bounds = [[span.min(), span.max()] if span.size else [0, 0] for span in spans]
        return np.array(entries), Timed(np.empty((len(entries), 0)), np.array(bounds))
    tables = [[sequence.entry(name) for name in sequence.entries[video]] for sequence in labels]
    merged = [Timed(*map(np.concatenate, zip(*table, strict=True))) for table in tables]
    for sequence, (_, intervals) in zip(labels, merged, strict=True):
        if intervals.shape != merged[0].intervals.shape or not np.allclose(
            intervals, merged[0].intervals
        ):
            raise ZooError(
                f"{labels[0].path.name} and {sequence.path.name} have different segments in "
                f"{video}. Keep one of the two in the folder."
            )
    ids = [
        name if "[" in name and len(rows.features) == 1 else f"{name}[{row}]"
        for name, rows in zip(entries, tables[0], strict=True)
        for row in range(len(rows.features))
    ]
    return np.array(ids), Timed(np.hstack([rows.features for rows in merged]), merged[0].intervals)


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

    def _words(self, words: Sequence, video: str) -> Timed:
        timed = words.video(video)
        if not words.is_words:
            return timed
        timed = Timed(as_strings(timed.features[:, 0]), timed.intervals)
        return timed if self.pauses else timed.take(timed.features != _PAUSE)

    def _assemble(self, source: Source, sequences: list[Sequence]) -> Dataset:
        labels = sorted((s for s in sequences if "label" in s.names), key=lambda s: s.width == 6)
        texts = [s for s in sequences if s.is_words and "phone" not in s.names and s not in labels]
        features = choose_features(
            [s for s in sequences if not s.is_words and s not in labels], self.files
        )
        words = next(iter(texts), features.get("text"))
        if not (features or words):
            raise ZooError(
                f"It holds only {listing(s.path.name for s in sequences)}, with "
                f"{len(sequences[0].entries):,} videos and no features. Give the folder that has "
                "the labels and the features together."
            )
        used = list(dict.fromkeys([*labels, *([words] if words else []), *features.values()]))
        folds = find_folds(source, self.folds, used[0].entries.keys())
        by_word = bool(words) and self.align == "words"
        modalities = {name: _Growing(sequence.width) for name, sequence in features.items()}
        ids, videos, values, transcripts, dropped = [], [], [], [], []
        for video in sorted({video for sequence in used for video in sequence.entries}):
            lacking = [sequence.path.name for sequence in used if video not in sequence.entries]
            if video not in used[0].entries:
                dropped.append((video, f"the video is not in {listing(lacking)}"))
                continue
            names, segments = _segments(labels, video, used[0])
            reasons = np.full(len(names), "", dtype=object)
            if lacking:
                reasons[:] = f"its video is not in {listing(lacking)}"
            elif folds is not None and video not in folds:
                reasons[:] = "its video is in no fold"
            else:
                spoken = (
                    self._words(words, video) if words else Timed(np.empty(0), np.empty((0, 2)))
                )
                frames = {name: sequence.video(video) for name, sequence in features.items()}
                timelines = [spoken] if by_word else [spoken, *frames.values()]
                found = sum(overlapping(segments.intervals, t.intervals)[1] for t in timelines)
                reasons[found == 0] = f"no {'word' if by_word else 'frame'} overlaps its interval"
                reasons[~(np.diff(segments.intervals)[:, 0] >= EPSILON)] = "its interval is empty"
                segments = segments.take(reasons == "")
                rows, counts = overlapping(segments.intervals, spoken.intervals)
                for name, timed in frames.items():
                    cut = (
                        _by_word(timed, spoken.intervals[rows], counts)
                        if by_word
                        else _by_frame(timed, segments.intervals)
                    )
                    modalities[name].add(*cut)
                if texts:
                    said = np.split(spoken.features[rows], np.cumsum(counts))[:-1]
                    transcripts += [" ".join(sample) for sample in said]
                ids += names[reasons == ""].tolist()
                videos += [video] * len(counts)
                values.append(segments.features)
            dropped += [
                (str(name), reason) for name, reason in zip(names, reasons, strict=True) if reason
            ]
        if not ids:
            raise ZooError(
                f"No sample is left: {listing(dict.fromkeys(r for _, r in dropped), 3)}."
            )
        inputs = {name: growing.modality() for name, growing in modalities.items()}
        if texts and "text" not in inputs:
            inputs = {"text": Modality.from_texts(transcripts), **inputs}
        named = _name_labels(labels, np.concatenate(values))
        notes = [
            f"{s.path.name} is not used; data.files can choose it."
            for s in sequences
            if s not in used
        ]
        if folds is None and labels:
            notes.append(
                "No folds were found. For the standard ones, pass --set data.folds=FILE.json."
            )
        return Dataset(
            inputs,
            named.columns,
            named.sets,
            np.array(ids),
            split=None if folds is None else np.array([folds[video] for video in videos]),
            groups=np.array(videos),
            transcripts=as_strings(transcripts) if texts else None,
            layout=f"CMU SDK .csd, aligned to {'words' if by_word else 'segments'}",
            dropped=dropped,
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


def _by_word(frames: Timed, words: Array, counts: Array) -> tuple[Array, Array]:
    """One step for each of `words` [W, 2], of which each segment has its entry in `counts`."""
    means, overlaps = mean_within(words, frames)
    segments = np.repeat(np.arange(len(counts)), counts)
    present = np.bincount(segments, overlaps, minlength=len(counts)) > 0
    return means[present[segments]], counts * present


def _by_frame(frames: Timed, segments: Array) -> tuple[Array, Array]:
    rows, counts = overlapping(segments, frames.intervals)
    return frames.features[rows], counts
