"""Cutting the sequences of a CMU SDK folder into samples, one video at a time."""

import numpy as np

from zoo.data import Array, Modality, as_float32, as_strings
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.benchmarks import Reading, sentence
from zoo_plugins.datasets.csd_files import Sequence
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
                f"{labels[0].name} and {sequence.name} have different segments in "
                f"{video}. Keep one of the two in the folder."
            )
    ids = [
        name if "[" in name and len(rows.features) == 1 else f"{name}[{row}]"
        for name, rows in zip(entries, tables[0], strict=True)
        for row in range(len(rows.features))
    ]
    return np.array(ids), Timed(np.hstack([rows.features for rows in merged]), merged[0].intervals)


def _by_word(frames: Timed, words: Array, counts: Array) -> tuple[Array, Array]:
    """One step for each of `words` [W, 2], of which each segment has its entry in `counts`."""
    means, overlaps = mean_within(words, frames)
    segments = np.repeat(np.arange(len(counts)), counts)
    present = np.bincount(segments, overlaps, minlength=len(counts)) > 0
    return means[present[segments]], counts * present


def _by_frame(frames: Timed, segments: Array) -> tuple[Array, Array]:
    rows, counts = overlapping(segments, frames.intervals)
    return frames.features[rows], counts


class Samples:
    """The samples so far. `words` times the steps, and may be word strings or word vectors."""

    def __init__(
        self,
        labels: list[Sequence],
        words: Sequence | None,
        features: dict[str, Sequence],
        by_word: bool,
        pauses: bool,
        reading: Reading,
    ) -> None:
        self.reading = reading
        self.labels, self.words, self.features, self.pauses = labels, words, features, pauses
        self.by_word = by_word and words is not None
        self.used = list(dict.fromkeys([*labels, *([words] if words else []), *features.values()]))
        self.modalities = {name: _Growing(sequence.width) for name, sequence in features.items()}
        self.ids: list[str] = []
        self.videos: list[str] = []
        self.transcripts: list[str] = []
        self.values: list[Array] = []
        self.dropped: list[tuple[str, str]] = []

    def add_video(self, video: str, in_a_fold: bool) -> None:
        lacking = listing(names := [s.name for s in self.used if video not in s.entries])
        if video not in self.used[0].entries:
            self.dropped.append((video, f"the video is not in {lacking}"))
            return
        ids, segments = _segments(self.labels, video, self.used[0])
        if names or not in_a_fold:
            reasons = np.full(
                len(ids), f"its video is not in {lacking}" if names else "its video is in no fold"
            )
        else:
            reasons = self._cut(video, segments)
        self.ids += ids[reasons == ""].tolist()
        self.dropped += [(str(i), str(why)) for i, why in zip(ids, reasons, strict=True) if why]

    def _spoken(self, video: str) -> Timed:
        if self.words is None:
            return Timed(np.empty(0), np.empty((0, 2)))
        timed = self.words.video(video)
        if not self.words.is_words:
            return timed
        timed = Timed(as_strings(timed.features[:, 0]), timed.intervals)
        return timed if self.pauses else timed.take(timed.features != _PAUSE)

    def _cut(self, video: str, segments: Timed) -> Array:
        """Add the usable segments. Returns the reason for dropping each, or an empty string."""
        spoken, reasons = self._spoken(video), np.full(len(segments.intervals), "", dtype=object)
        frames = {name: sequence.video(video) for name, sequence in self.features.items()}
        timelines = [spoken] if self.by_word else [spoken, *frames.values()]
        found = sum(overlapping(segments.intervals, timed.intervals)[1] for timed in timelines)
        reasons[found == 0] = f"no {'word' if self.by_word else 'frame'} overlaps its interval"
        reasons[~(np.diff(segments.intervals)[:, 0] >= EPSILON)] = "its interval is empty"
        values, intervals = segments.take(reasons == "")
        rows, counts = overlapping(intervals, spoken.intervals)
        for name, timed in frames.items():
            cut = (
                _by_word(timed, spoken.intervals[rows], counts)
                if self.by_word
                else _by_frame(timed, intervals)
            )
            self.modalities[name].add(*cut)
        if self.words and self.words.is_words:
            sentences = np.split(spoken.features[rows], np.cumsum(counts))[:-1]
            self.transcripts += [sentence(words, self.reading) for words in sentences]
        self.videos += [video] * len(counts)
        self.values.append(values)
        return reasons
