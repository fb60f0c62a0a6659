import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import layouts
import zoo
from zoo import ZooError
from zoo.data import Dataset, LabelSet, Modality
from zoo_plugins.datasets import pickled


@pytest.fixture
def samples():
    return layouts.make_samples((3, 2, 2))


def test_a_slow_source_is_read_once_also_for_evaluation(samples, monkeypatch):
    run = zoo.train("df", data=layouts.mult(samples), epochs=1)
    monkeypatch.setattr(pickled, "unpickle", None)
    assert zoo.evaluate(run.folder, "data.pkl") == run.metrics["test"]


def test_a_change_is_noticed_even_with_the_same_size_and_date(samples):
    path = Path(layouts.mult(samples))
    before = path.stat()
    assert zoo.load_data(path).columns["sentiment"][0] != 1.5
    samples[0].label = 1.5
    layouts.mult(samples)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_size, zoo.load_data(path).columns["sentiment"][0]) == (
        before.st_size,
        1.5,
    )


def test_a_changed_or_added_array_beside_a_table_is_noticed(samples):
    source = layouts.table(samples)
    assert zoo.load_data(source).modalities["vision"].lengths[2] == 0
    for steps in (3, 5):
        np.save("own/vision/-a_b_2.npy", np.ones((steps, 2)))
        assert zoo.load_data(source).modalities["vision"].lengths[2] == steps


def test_a_damaged_or_unwritable_cache_costs_only_time(samples, monkeypatch):
    digests = zoo.load_data(layouts.mmsa(samples)).digests.tolist()
    (entry,) = Path(os.environ["ZOO_CACHE_DIR"]).iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert zoo.load_data("data.pkl").digests.tolist() == digests
    monkeypatch.setenv("ZOO_CACHE_DIR", "data.pkl/cache")
    with pytest.warns(zoo.ZooWarning, match="is not cached"):
        assert zoo.load_data("data.pkl").digests.tolist() == digests


def test_a_converted_file_is_plain_safetensors_with_raw_real_steps(samples, cli):
    samples[0].steps["audio"][0, 0] = -np.inf
    cli("data", "convert", layouts.fet(samples), "-o", "set.safetensors")
    expected = np.concatenate([s.steps["audio"] for s in samples])
    np.testing.assert_array_equal(load_file("set.safetensors")["values/audio"], expected)
    assert (
        "already exists"
        in cli("data", "convert", "data.pkl", "-o", "set.safetensors", fails=True).err
    )
    assert (
        "never modified"
        in cli("data", "convert", "data.pkl", "-o", "data.pkl", "--force", fails=True).err
    )
    runs = [zoo.train("df", data=source, epochs=1) for source in ("data.pkl", "set.safetensors")]
    assert runs[0].metrics == runs[1].metrics
    Path("cut.safetensors").write_bytes(Path("set.safetensors").read_bytes()[:-1])
    with pytest.raises(ZooError, match="damaged"):
        zoo.load_data("cut.safetensors")


def test_training_from_the_map_never_holds_the_whole_set():
    rng = np.random.default_rng(0)
    audio = Modality.from_steps(rng.random((200_000, 200), dtype=np.float32), np.full(2000, 100))
    zoo.convert_data(
        Dataset({"audio": audio}, {"y": rng.random(2000)}, [LabelSet(("y",))]), "big.safetensors"
    )
    config = {
        "model": {"fusion": "concat", "encoders": {"audio": "identity"}},
        "train": {"epochs": 1},
    }
    zoo.train(config, overrides={"data.samples": 60})  # imports are not what is measured
    tracemalloc.start()
    zoo.train(config, data="big.safetensors")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < audio.values.nbytes / 2
