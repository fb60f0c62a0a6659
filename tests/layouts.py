"""One synthetic set of samples, and a writer for each layout."""

import csv
import json
import pickle
import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import h5py
import numpy as np

MODALITIES = ("text", "audio", "vision")
SPLITS = ("train", "valid", "test")


@dataclass
class Sample:
    video: str
    clip: int
    split: str
    label: float
    steps: dict

    @property
    def words(self):
        return [f"w{self.clip}{t}" for t in range(len(self.steps["text"]))]


def make_samples(widths=(300, 5, 20), aligned=True, longest=8):
    """Six videos of four clips. One word is unknown, and one clip has no vision."""
    rng, samples = np.random.default_rng(0), []
    videos = {
        "-a_b": "train",
        "0001": "train",
        "12": "train",
        "c": "train",
        "d": "valid",
        "e": "test",
    }
    for video, split in videos.items():
        for clip in range(4):
            lengths = (
                [rng.integers(2, longest + 1)] * 3 if aligned else rng.integers(2, [8, 30, 20])
            )
            steps = {
                name: rng.normal(size=(length, width)).astype(np.float32)
                for name, length, width in zip(MODALITIES, lengths, widths, strict=True)
            }
            samples.append(Sample(video, clip, split, float(np.float32(rng.uniform(-3, 3))), steps))
    if aligned:
        samples[1].steps["text"][[0, -1]] = 0
    samples[2].steps["vision"] = samples[2].steps["vision"][:0]
    return samples


def in_splits(samples, part):
    return {
        split: part([s for s in samples if s.split == split])
        for split in ("test", "train", "valid")
    }


def padded(samples, name, steps, front=False, fill=0.0):
    array = np.full((len(samples), steps, samples[0].steps[name].shape[1]), fill)
    for row, sample in zip(array, samples, strict=True):
        own = sample.steps[name]
        row[slice(steps - len(own), steps) if front else slice(len(own))] = own
    return array


def dump(content, path="data.pkl", protocol=4):
    Path(path).write_bytes(pickle.dumps(content, protocol))
    return path


class Python2Pickler(pickle._Pickler):
    """Writes text and bytes as Python 2's `str`, and NumPy under its old module names."""

    dispatch: ClassVar = dict(pickle._Pickler.dispatch)

    def save_string(self, value):
        raw = value if isinstance(value, bytes) else value.encode("latin1")
        self.write(pickle.BINSTRING + struct.pack("<i", len(raw)) + raw)

    dispatch[str] = dispatch[bytes] = save_string

    def save_global(self, value, name=None):
        module = value.__module__.replace("numpy._core", "numpy.core")
        self.write(pickle.GLOBAL + f"{module}\n{value.__name__}\n".encode())


def dump_python2(content, path="data.pkl"):
    with Path(path).open("wb") as file:
        Python2Pickler(file, protocol=2).dump(content)
    return path


def npz(samples):
    content = {"label": [s.label for s in samples], "split": [s.split for s in samples]}
    for name in MODALITIES:
        content[name] = np.concatenate([s.steps[name] for s in samples])
        content[f"{name}_lengths"] = [len(s.steps[name]) for s in samples]
    np.savez("data.npz", **content)
    return "data.npz"


def mmsa_content(samples, aligned=True, steps=10, front=False):
    def part(rows):
        mask = padded(rows, "text", steps, front, np.nan)[:, :, 0]
        mask = (~np.isnan(mask)).astype(float)
        content = {
            "text": padded(rows, "text", steps, front, fill=0.7),
            "text_bert": np.stack([101 * mask, mask, 0 * mask], axis=1),
            "regression_labels": [s.label for s in rows],
            "raw_text": np.array([" ".join(s.words) for s in rows]),
            "id": [f"{s.video}$_${s.clip}" for s in rows],
        }
        for name, longest in (("audio", 35), ("vision", 25)):
            content[name] = padded(rows, name, steps if aligned else longest, front)
            if not aligned:
                content[f"{name}_lengths"] = [len(s.steps[name]) for s in rows]
        return content

    return in_splits(samples, part)


def tokenised_content(samples, steps=14):
    """MMSA's older form: `labels`, ids of three fields, a zero step at each special token, and the
    step of the first word twice, as it has two pieces."""

    def tokenised(sample):
        def spread(own):
            return np.pad(np.concatenate([own[:1], own]), [(1, 1), (0, 0)]) if len(own) else own

        return replace(sample, steps={name: spread(own) for name, own in sample.steps.items()})

    content = mmsa_content([tokenised(s) for s in samples], steps=steps)
    for split, rows in in_splits(samples, list).items():
        part = content[split]
        part["labels"] = np.array(part.pop("regression_labels"))
        part["raw_text"] = np.array([" ".join(s.words) for s in rows])
        part["id"] = np.array([[s.video, s.clip, s.clip + 1] for s in rows], dtype=str)
        part["text_bert"][:, 0] += np.arange(steps) * part["text_bert"][:, 1]
    return content


def mmsa(samples, aligned=True):
    return dump(mmsa_content(samples, aligned))


def fet(samples, aligned=True):
    return dump(
        {"config": {"audio": {}}} | mmsa_content(samples, aligned, 500, front=True), protocol=5
    )


def mult_content(samples, aligned=True, labels=lambda s: [[s.label]], front=True):
    def part(rows):
        sizes = zip(MODALITIES, (10, 10, 10) if aligned else (10, 35, 25), strict=True)
        return {name: padded(rows, name, steps, front) for name, steps in sizes} | {
            "labels": np.array([labels(s) for s in rows]),
            "id": np.array([[s.video, s.clip, s.clip + 1] for s in rows], dtype="S"),
        }

    return in_splits(samples, part)


def mult(samples, aligned=True):
    return dump(mult_content(samples, aligned), protocol=3)


def multibench(samples, aligned=True):
    content = mult_content(samples, aligned, front=False)
    for split, part in content.items():
        part["id"] = [f"{s.video}[{s.clip}]" for s in samples if s.split == split]
    return dump(content, protocol=2)


def lmf_content(samples, labels=lambda s: s.label):
    def part(rows):
        return {
            "glove": padded(rows, "text", 20, front=True),
            "covarep": np.array([s.steps["audio"][0] for s in rows]),
            "facet": np.array([s.steps["vision"][:1].sum(axis=0) for s in rows]),
            "label": np.array([labels(s) for s in rows]),
        }

    return in_splits(samples, part)


def misa_list(samples, words=True):
    def inputs(s):
        ids = np.arange(len(s.words)) + s.clip
        return (ids, s.steps["vision"], s.steps["audio"], *([s.words] if words else []))

    return [(inputs(s), np.array([[s.label]]), f"{s.video}[{s.clip}]") for s in samples]


def write_h5(path, array, key="d1"):
    Path(path).parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file[key] = array


def mfn_mosi(samples):
    for split, rows in in_splits(samples, list).items():
        joined = np.concatenate([padded(rows, name, 20, front=True) for name in MODALITIES], axis=2)
        write_h5(f"h5/X_{split}.h5", joined, "data")
        write_h5(f"h5/y_{split}.h5", [s.label for s in rows], "data")
    return "h5"


def mfn(samples, labels=lambda s: s.label):
    for split, rows in in_splits(samples, list).items():
        for name, file in zip(MODALITIES, ("text_{}_emb", "audio_{}", "video_{}"), strict=True):
            write_h5(f"h5/{file.format(split)}.h5", padded(rows, name, 20, front=split == "train"))
        write_h5(f"h5/text_{split}.h5", np.ones((len(rows), 20)))
        write_h5(f"h5/y_{split}.h5", [labels(s) for s in rows])
    return "h5"


def write_csd(path, root, entries, **metadata):
    """`entries` maps each name to a list of (start, end, features)."""
    Path(path).parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, rows in entries.items():
            file[f"{root}/data/{name}/intervals"] = np.array([row[:2] for row in rows], dtype=float)
            file[f"{root}/data/{name}/features"] = np.array([row[2] for row in rows])
        for key, value in metadata.items():
            file[f"{root}/metadata/{key.replace('_', ' ')}"] = [json.dumps(value)]


def csd(samples, labels=lambda s: [s.label]):
    """Clips run backwards in time, a pause follows each word, and audio has two frames a word."""
    files = {name: {} for name in (*MODALITIES, "words", "labels")}
    for s in samples:
        rows = {name: entries.setdefault(s.video, []) for name, entries in files.items()}
        start = 1000 - 100 * s.clip
        rows["labels"].append((start, start + 90, labels(s)))
        for t, word in enumerate(s.words):
            at = start + 2 * t
            rows["words"] += [(at, at + 1, [word.encode()]), (at + 1, at + 2, [b"sp"])]
            rows["text"] += [
                (at, at + 1, s.steps["text"][t]),
                (at + 1, at + 2, s.steps["text"][t] + 9),
            ]
            audio = s.steps["audio"][t]
            rows["audio"] += [(at, at + 0.1, 2 * audio), (at + 0.1, at + 1, 0 * audio)]
            rows["vision"] += [(at, at + 1, frame) for frame in s.steps["vision"][t : t + 1]]
    write_csd("csd/CMU_MOSEI_TimestampedWords.csd", "words", files["words"])
    write_csd("csd/CMU_MOSEI_TimestampedWordVectors.csd", "glove_vectors", files["text"])
    write_csd("csd/sound.csd", "COAVAREP", files["audio"])
    write_csd("csd/CMU_MOSEI_VisualFacet42.csd", "FACET 4.2", files["vision"])
    write_csd("csd/CMU_MOSEI_Labels.csd", "All Labels", files["labels"])
    Path("csd/folds.json").write_text(
        json.dumps(in_splits(samples, lambda rows: [s.video for s in rows]))
    )
    return "csd"


def write_rows(path, rows, delimiter=","):
    Path(path).parent.mkdir(exist_ok=True)
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def table(samples, aligned=True):
    for name in MODALITIES:
        Path("own", name).mkdir(parents=True)
        for s in samples:
            if len(s.steps[name]):
                np.save(f"own/{name}/{s.video}_{s.clip}.npy", s.steps[name])
    rows = [[f"{s.video}_{s.clip}", s.label, s.split, s.video] for s in samples]
    return write_rows("own/labels.csv", [["id", "label", "split", "group"], *rows])


def parquet(samples, aligned=True):
    import pyarrow as pa
    from pyarrow.parquet import write_table

    columns = {name: [s.steps[name].tolist() for s in samples] for name in MODALITIES}
    columns |= {"label": [s.label for s in samples], "split": [s.split for s in samples]}
    write_table(pa.table(columns), "data.parquet")
    return "data.parquet"


def unused(dataset):
    """The names of what the ledger leaves out."""
    return sorted(name for e in dataset.ledger if e.fate == "unused" for name in e.names)
