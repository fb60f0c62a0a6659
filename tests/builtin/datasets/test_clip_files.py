"""A file of features for each clip, as extractors write them. All data here is synthetic."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

import zoo
from helpers import write_table
from zoo import ZooError
from zoo.data import Source
from zoo_plugins.datasets.table.clips import Clips, files_by_id
from zoo_plugins.datasets.table.files import Dialect

IDS = [f"c{n}" for n in range(9)]
CLIPS = [np.random.default_rng(n).random((1 + n % 4, 3)).round(3) for n in range(9)]
NAMES = np.array(["a", "b", "c"], dtype=object)


def mat_73(path, steps):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["features"] = steps.T
        texts = [file.create_dataset(f"#refs#/{n}", data=[[ord(n)]], dtype="u2") for n in NAMES]
        file.create_dataset("names", data=[[text.ref] for text in texts], dtype=h5py.ref_dtype)


def openface(path, steps):
    rows = (f"{t}, 0, {t / 25}, 0.9, 1, {a}, {b}, {c}" for t, (a, b, c) in enumerate(steps))
    path.write_text("\n".join(["frame, face_id, timestamp, confidence, success, a, b, c", *rows]))


def opensmile(path, steps):
    names = (f"@attribute {name} numeric" for name in ("frameTime", *NAMES, "class"))
    rows = (f"'noname',{t},{a},{b},{c},0" for t, (a, b, c) in enumerate(steps))
    path.write_text("\n".join(["@relation x", "@attribute name string", *names, "@data", *rows]))


WRITERS = {
    "time last.npy": lambda path, steps: np.save(path, steps.T),
    "batched.npy": lambda path, steps: np.save(path, steps[None]),
    "with a rate.npz": lambda path, steps: np.savez(path, mfcc=steps, rate=100),
    "spaces.txt": np.savetxt,
    "header.txt": lambda path, steps: np.savetxt(path, steps, header="a b c"),
    "time last.csv": lambda path, steps: np.savetxt(path, steps.T, delimiter=","),
    "openface.csv": openface,
    "opensmile.arff": opensmile,
    "covarep.mat": lambda path, steps: savemat(path, {"features": steps, "names": NAMES}),
    "time last.mat": lambda path, steps: savemat(path, {"d": steps.T}),
    "hdf5.mat": mat_73,
    "batched.pt": lambda path, steps: torch.save(torch.tensor(steps[None]), path),
    "dict.pt": lambda path, steps: torch.save({"feats": torch.tensor(steps.T[None])}, path),
}


def write(writer, suffix, arrays=CLIPS, pattern="{}"):
    write_table("set/labels.csv", {"id": IDS, "label": np.linspace(0, 1, 9)})
    Path("set/voice").mkdir(exist_ok=True)
    paths = [Path("set/voice", pattern.format(name) + suffix) for name in IDS]
    for path, array in zip(paths, arrays, strict=True):
        writer(path, array)
    return paths


def read(paths, decided=None, reading=None):
    source = Source(Path("set"))
    source.reading = reading or {}
    clips = Clips(source, Dialect(), None, {} if decided is None else decided)
    return clips.read(paths, np.array(IDS[: len(paths)]), "voice"), clips.notes


@pytest.mark.parametrize("form", WRITERS)
def test_every_form_gives_the_same_steps_together_and_alone(form):
    paths = write(WRITERS[form], Path(form).suffix, pattern="take-{}_voice")
    voice = zoo.load_data("set").modalities["voice"]
    read(paths, decided := {})
    for row, steps in enumerate(CLIPS):
        np.testing.assert_allclose(voice[row], steps, rtol=1e-6)
        np.testing.assert_array_equal(read([paths[row]], decided)[0].values, voice[row])


def test_signals_of_varying_length_and_pooled_vectors():
    voice, _ = read(write(np.save, ".npy", [steps[:, 0] for steps in CLIPS]))
    assert (voice.width, voice.lengths.tolist()) == (1, list(map(len, CLIPS)))
    voice, _ = read(write(np.save, ".npy", [steps[:1] for steps in CLIPS]))
    assert (voice.kind, voice.width) == ("vector", 3)


def test_one_file_of_another_width_is_not_taken_for_time():
    paths = write(np.save, ".npy", [np.ones((5, 4)), *[np.ones((5, 3))] * 8])
    with pytest.raises(ZooError, match="has the shape"):
        read(paths)


def test_a_model_of_format_1_gets_arrays_as_they_are():
    voice, _ = read(write(np.save, ".npy", [s[:1] for s in CLIPS]), reading={"format": 1})
    assert (voice.kind, voice.width) == ("sequence", 3)


def test_bad_files_are_named_and_absent_until_most_are():
    paths = write(np.save, ".npy")
    paths[0].unlink()
    paths[1].write_bytes(b"")
    paths[2].write_bytes(paths[2].read_bytes()[:-9])
    voice, (note,) = read(paths)
    assert (voice.lengths > 0).tolist() == [False] * 3 + [True] * 6
    assert all(w in note for w in ("c0.npy is missing", "c1.npy is empty", "c2.npy is damaged"))
    paths[3].unlink()
    paths[4].unlink()
    with pytest.raises(ZooError, match="5 of the 9 file"):
        read(paths)


class Call:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_nothing_in_a_torch_file_runs():
    paths = write(lambda path, _: torch.save(Call(), path), ".pt")
    for source in ("set", paths[0]):
        with pytest.raises(ZooError, match="Nothing in it was run"):
            zoo.load_data(source)
    assert not Path("ran").exists()


def test_transcripts_are_no_features():
    paths = write(lambda path, _: path.write_text("we met at 5"), ".txt")
    assert not any(files_by_id(paths, np.array(IDS)))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.sets(st.integers(0, 120).map(str), min_size=2),
    st.sampled_from(["", "P", "v2_"]),
    st.sampled_from(["", "_COVAREP", ".wav", "_16k"]),
)
def test_an_addition_to_the_names_never_pairs_a_wrong_file(ids, prefix, suffix):
    absent, *present = ids = sorted(ids)
    files = [Path(f"{prefix}{name}{suffix}.npy") for name in present]
    assert files_by_id(files, np.array(ids)) == [None, *files]
    assert files_by_id(files, np.array(present[:1])) == files[:1]
    assert files_by_id(files, np.array([absent + "7000"])) == [None]
