"""Pickles of any protocol read alike, and a harmful or broken one is refused."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fuzzing
import layouts
import zoo
from layouts import dump, make_samples
from zoo import ZooError


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_that_asks_for_more_is_refused_by_name_and_never_runs(protocol):
    hidden = np.array([MakesAFolder()], dtype=object)
    np.savez("data.npz", audio=np.ones((1, 1)), id=hidden)
    for source in (dump({"train": {"labels": hidden}}, protocol=protocol), "data.npz"):
        with pytest.raises(ZooError, match=r"asks for \w+\.mkdir"):
            zoo.load_data(source)
    assert not Path("ran").exists()


@pytest.mark.parametrize("protocol", range(6))
def test_every_protocol_and_memory_order_reads_alike(protocol):
    audio = np.random.default_rng(0).random((3, 4, 2))
    for stored in (
        audio,
        np.asfortranarray(audio),
        audio.astype(">f8"),
        audio.transpose(1, 0, 2).copy().transpose(1, 0, 2),
    ):
        part = {
            "audio": stored,
            "labels": list(np.float32([0.5, 1, 2])),
            "id": list(np.array(["a", "", "c"])),
        }
        dataset = zoo.load_data(dump({"train": part}, protocol=protocol))
        np.testing.assert_array_equal(
            dataset.modalities["audio"].values, audio.reshape(12, 2).astype(np.float32)
        )


def test_an_array_whose_state_contradicts_its_shape_is_refused():
    class Short:
        def __reduce__(self):
            maker, arguments, _ = np.zeros(1).__reduce__()
            return maker, arguments, (1, (10**6,), np.dtype(object), False, [1])

    with pytest.raises(ZooError, match="does not match its shape"):
        zoo.load_data(dump({"train": Short()}))


@given(st.floats(0.01, 0.999))
def test_a_partial_pickle_is_reported(share):
    content = Path(layouts.mmsa(make_samples((3, 2, 2)))).read_bytes()
    Path("data.pkl").write_bytes(content[: int(share * len(content))])
    with pytest.raises(ZooError, match="damaged or incomplete"):
        zoo.load_data("data.pkl")


def test_spoilt_pickles_give_a_data_set_or_a_clear_error():
    rng, contents, outcomes = np.random.default_rng(0), fuzzing.sound_contents(), set()
    for _ in range(400):
        Path("data.pkl").write_bytes(fuzzing.spoilt_pickle(contents, rng))
        try:
            outcomes.add(zoo.load_data("data.pkl").layout)
        except ZooError:
            outcomes.add("refused")
    assert len(outcomes) >= 5


DOUBLED = b")" + b"2\x86" * 45  # a tuple of two of the last one, 45 times over


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x80\x04" + DOUBLED + b".", "unfolds to far more"),
        (b"\x80\x04}" + DOUBLED + b"Ns.", "unfolds to far more"),
        (b"\x80\x04(" + DOUBLED + b"\x91.", "unfolds to far more"),
        (b"\x80\x04cbuiltins\nset\n" + DOUBLED + b"\x85R.", "unfolds to far more"),
        (pickle.dumps({"train": {"labels": np.zeros((10**10, 0))}}), "unfolds to far more"),
        (b"\x80\x04})" + b"\x85" * 10**5 + b"Ns.", "over 50 deep"),
        (b"\x80\x04]2a.", "within itself"),
        (b"\x80\x04Nr\xff\xff\xff\x7f.", "No reader can open it"),
        (b"\x80\x05\x96" + (2**36).to_bytes(8, "little") + b".", "damaged or incomplete"),
        (
            pickle.dumps({"train": {"audio": np.ones((1, 1, 1)), "labels": [10**400]}}),
            "labels must be numbers",
        ),
        (
            pickle.dumps({"train": {"audio": [[["x" * 10**6]], *[[[""]]] * 10**5]}}),
            "audio must hold numbers",
        ),
    ],
    ids=range(11),
)
def test_a_small_pickle_cannot_take_vast_memory_or_time(content, message):
    Path("data.pkl").write_bytes(content)
    with pytest.raises(ZooError, match=message):
        zoo.load_data("data.pkl")
