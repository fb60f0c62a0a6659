"""The data layer's rules at their edges."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import zoo
from helpers import arrays, catalog_with
from zoo.config import DataConfig
from zoo.data import Dataset, LabelSet, Modality, Reader, cache, sketches, store
from zoo.data.accounts import full_ledger
from zoo.data.giveaways import label_copies
from zoo.data.info import data_info
from zoo.data.ledger import Entry
from zoo.data.loading import open_data
from zoo.data.names import misspelling
from zoo.data.padding import unpad
from zoo.data.ranges import Ranges, moments
from zoo.data.schema import DataSchema
from zoo.data.seen import TRAIN, UNKNOWN, UNUSED, Seen
from zoo.errors import ZooError
from zoo.io import container


def noise(count, seed=0, **fields):
    values = np.random.default_rng(seed).normal(size=(count, 8))
    return Dataset({"x": Modality.from_vectors(values)}, **fields)


@pytest.mark.parametrize(
    ("name", "slip"), [("labe", True), ("labelx", True), ("lab", False), ("labelxx", False)]
)
def test_a_slip_at_the_end_of_a_name_is_one_letter(name, slip):
    assert bool(misspelling(["label"], [name])) == slip


def test_an_unknown_key_of_the_data_is_named_with_the_nearest():
    with pytest.raises(ZooError, match=r"key in data: 'modalitys'.*'modalities'"):
        zoo.load_data(arrays(), modalitys=["text"])


@pytest.mark.parametrize(("lengths", "aligned"), [([3, 2], True), ([3, 0], True), ([3, 1], False)])
def test_sequences_are_aligned_if_those_present_have_one_length(lengths, aligned):
    first, second = (Modality.from_steps(np.ones((sum(n), 1)), n) for n in ([3, 2], lengths))
    assert Dataset({"first": first, "second": second}).aligned is aligned


def test_a_column_is_words_unless_more_than_four_in_five_are_numbers():
    def as_input(cells):
        return noise(len(cells), columns={"note": np.array(cells)}).with_inputs(["note"])

    assert as_input(["1"] * 8 + ["fine"] * 2).modalities["note"].kind == "raw_text"
    with pytest.raises(ZooError, match="numbers among other cells"):
        as_input(["1"] * 9 + ["fine"])


@pytest.mark.parametrize(("values", "shown"), [(12, "counts"), (13, "histogram")])
def test_up_to_twelve_values_of_a_label_are_counted(values, shown):
    assert shown in data_info(arrays() | {"label": np.arange(60) % values / 2})["labels"]["label"]


@pytest.mark.parametrize(("rare", "varies"), [(7, False), (8, True)])
def test_a_column_gives_labels_away_from_eight_unusual_rows(rare, varies):
    label = (np.arange(40) < rare).astype(float)
    values = np.stack([label, np.random.default_rng(0).random(40)], axis=1)
    follows, varied = label_copies(values, {"label": label})
    assert (follows[0], varied[0]) == (True, varies)


def test_a_value_on_the_floor_or_the_ceiling_is_a_measurement():
    values = Modality.from_vectors([[-4], [1], [9], [10], [-5]])
    mean, _ = moments(values, np.arange(5), Ranges(*np.array([[-4], [9], [-4], [9]], float)))
    assert mean == pytest.approx([2])


def test_sequences_of_one_step_are_not_aligned_with_long_ones():
    short = np.zeros((4, 8, 1))
    short[:, 0] = 1
    assert unpad({"short": short, "long": np.ones((4, 8, 1))})["short"].lengths.tolist() == [1] * 4


@pytest.mark.parametrize(("side", "steps"), [(None, [1, 2]), ("end", [0, 1]), ("front", [1, 2])])
def test_stated_lengths_count_from_the_given_side_or_else_the_one_that_fits(side, steps):
    found = unpad({"x": np.arange(3.0).reshape(1, 3, 1)}, {"x": [2]}, side=side)
    assert found["x"].values[:, 0].tolist() == steps


@pytest.mark.parametrize("seed", range(5))
def test_the_bits_of_a_step_are_the_odds_against_two_rows_agreeing(seed):
    steps = np.random.default_rng(seed).integers(0, [3, 30, 1000], (9, 3)).astype(float)
    steps[:, 1] = [0, 0, 1, 2, 3, 4, 5, 6, 7]
    odds = []
    for column in steps.T:
        gaps = [abs(a - b) for a, b in combinations(column, 2)]
        odds.append(len(gaps) / gaps.count(0) if 0 in gaps else max(gaps) / min(gaps))
    assert sketches._bits_per_step(steps) == pytest.approx(np.log2(odds).sum())


def test_rows_drawn_from_a_few_vectors_are_no_copies():
    few = noise(5).take(np.arange(40) % 5)
    assert few.copies.tolist() == list(range(40))


def test_the_record_of_seen_rows_reopens_with_unused_rows():
    seen = Seen.of(noise(4), np.array(["train", "valid", "test", ""]))
    assert Seen.from_arrays(seen.arrays(), {"x": 8}).codes[-1] == UNUSED


@pytest.mark.parametrize(("groups", "code"), [("aabb", TRAIN), ("abab", UNKNOWN)])
def test_without_test_rows_a_group_counts_if_validation_kept_it_apart(groups, code):
    seen = Seen.of(noise(4, groups=list(groups)), np.array(["train", "train", "valid", "valid"]))
    assert seen.recognise(noise(1, seed=1, ids=["new"], groups=["a"])).tolist() == [code]


def test_the_ledger_is_completed_for_a_reader_that_lists_only_what_it_skips():
    skipped = Entry("column", ("notes",), "unused", "free text")
    assert {skipped, Entry("column", ("x",), "input", "x")} <= set(
        full_ledger(noise(2, ledger=[skipped]))
    )


def test_the_ledger_keeps_an_input_that_feeds_no_single_modality():
    shared = Entry("file", ("all.bin",), "input", "every modality")
    assert shared in full_ledger(noise(2, ledger=[shared]))


class SlowReader(Reader):
    slow, reads = True, 0

    def read(self, source):
        SlowReader.reads += 1
        dropped = json.loads(source.path.read_text())
        labels = {"columns": {"y": np.arange(3.0)}, "label_sets": [LabelSet(("y",))]}
        return noise(3, dropped=dropped, **labels)


def open_slowly(*arguments):
    config = DataConfig(source="slow.json", reader="slow")
    return open_data(config, None, catalog_with(("dataset", "slow", SlowReader)), *arguments)[0]


@pytest.mark.parametrize("dropped", [[], [["7", "it has no label"]]])
@pytest.mark.parametrize("every_row", [False, True])
def test_training_data_is_read_again_only_for_rows_that_the_cache_lacks(every_row, dropped):
    Path("slow.json").write_text(json.dumps(dropped))
    schema, before = DataSchema.of(open_slowly()), SlowReader.reads
    open_slowly(schema, every_row)
    assert SlowReader.reads - before == bool(every_row and dropped)


def test_the_cache_follows_the_code_of_the_reader_and_of_the_data_layer():
    Path("slow.json").write_text("[]")
    open_slowly()
    (entry,) = cache.cache_folder().glob("*.safetensors")
    watched = container.read_facts(entry, store.KIND)["origin"]["stamps"]
    assert {__file__, store.__file__} <= watched.keys()
