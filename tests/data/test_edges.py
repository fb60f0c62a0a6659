"""The data layer's rules at their edges."""

import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import zoo
from helpers import arrays, catalog_with
from zoo.config import DataConfig
from zoo.data import Dataset, LabelSet, Modality, Reader, Source, cache, sketches, store
from zoo.data.accounts import full_ledger
from zoo.data.giveaways import find_giveaways, label_copies
from zoo.data.info import data_info
from zoo.data.ledger import Entry
from zoo.data.loading import open_data
from zoo.data.names import misspelling
from zoo.data.padding import unpad
from zoo.data.ranges import Ranges, moments
from zoo.data.schema import DataSchema
from zoo.data.seen import TRAIN, UNKNOWN, UNUSED, Seen, read_seen
from zoo.data.splits import complete_split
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


def test_a_table_whose_target_is_named_is_read_from_the_cache(monkeypatch):
    Path("t.csv").write_text("a,b\n" + "".join(f"{k % 7 / 3},{k % 5 / 2}\n" for k in range(30)))
    first = zoo.load_data("t.csv", targets="b")
    monkeypatch.delattr("zoo_plugins.datasets.table.reader.TableReader._survey")
    assert zoo.load_data("t.csv", targets="b").label_sets == first.label_sets


def test_the_cache_follows_the_code_of_the_reader_and_of_the_data_layer():
    Path("slow.json").write_text("[]")
    open_slowly()
    entry = cache.entry_for(Source(Path("slow.json").resolve()))
    watched = container.read_facts(entry, store.KIND)["origin"]["stamps"]
    assert {__file__, store.__file__} <= watched.keys()


def test_the_ledger_lists_the_labels_and_metadata_that_a_reader_does_not():
    columns = {"y": np.zeros(2), "age": np.ones(2)}
    ledger = full_ledger(noise(2, columns=columns, label_sets=[LabelSet(("y",))]))
    assert {("y", "role"), ("age", "unused")} <= {(e.names[0], e.fate) for e in ledger}


class OneFileReader(Reader):
    def read(self, source):
        source.account("file", ["used.txt"], "input", "x")
        return noise(3)


def test_the_ledger_names_the_files_of_a_folder_that_its_reader_passes_over():
    for name in ("used.txt", "spare.txt"):
        Path(name).touch()
    catalog = catalog_with(("dataset", "one", OneFileReader))
    ledger = zoo.load_data(".", reader="one", catalog=catalog).ledger
    assert [entry.names for entry in ledger if entry.fate == "unused"] == [("spare.txt",)]


def test_a_single_column_that_gives_the_labels_away_is_named():
    dataset = noise(40)
    dataset = replace(dataset, columns={"y": dataset.modalities["x"].values[:, 2]})
    assert find_giveaways(dataset, ("y",), np.arange(40)) == ([], ["x[2]"])


def test_the_labels_of_the_asked_task_are_chosen():
    sets = [LabelSet(("a",), "regression"), LabelSet(("b",), "classification")]
    assert noise(2, label_sets=sets).label_set(None, None, "classification") == sets[1]


def test_a_code_in_a_sparse_column_is_no_measurement():
    column = np.r_[np.zeros(180), np.linspace(1, 2, 19), -9999]
    assert -9999 < Ranges.of(Modality.from_vectors(column[:, None]), np.arange(200)).floor[0] < 0


@pytest.mark.parametrize("seed", range(3))
def test_the_range_of_a_small_set_does_not_depend_on_the_order_of_its_rows(seed):
    values, rows = noise(50, seed).modalities["x"], np.arange(50)
    assert np.array_equal(Ranges.of(values, rows).low, Ranges.of(values.take(rows[::-1]), rows).low)


def test_an_absent_sample_has_no_edge_and_keeps_its_width():
    assert not Modality.from_sequences([np.ones((2, 4)), None]).zero_edges
    assert Modality.from_sequences([np.ones((0, 4))]).width == 4


def test_validation_rows_that_repeat_the_test_rows_give_way_to_drawn_ones():
    split = ["train"] * 30 + ["test"] * 10 + ["valid"] * 10
    dataset = replace(noise(40).take(np.r_[:40, 30:40]), split=split)
    drawn = complete_split(dataset, DataConfig())
    assert (set(drawn[:30]), set(drawn[40:])) == ({"train", "valid"}, {""})


def test_sixteen_points_are_too_few_to_widen_the_tolerance_for_copies():
    points = np.random.default_rng(0).normal(size=(17, 12))
    assert sketches.Index(points[:16]).tolerance == sketches.ROUNDING
    assert sketches.Index(points).tolerance > sketches.ROUNDING


def test_sketches_keep_the_projections_that_checkpoints_were_saved_with():
    assert sketches._scatter(np.array([0]))[0].tolist() == pytest.approx(
        [-1.6994, -0.3681, -1.539, -1.5584, -1.4371, 1.1497], abs=1e-4
    )


@pytest.mark.parametrize(("alike", "code"), [(3, TRAIN), (2, UNKNOWN)])
def test_ids_count_if_three_in_five_of_their_rows_resemble_the_saved_ones(alike, code):
    known = noise(50, ids=[f"clip{n}" for n in range(50)])
    values = known.modalities["x"].values[:5].copy()
    values[alike:] += 9
    new = Dataset({"x": Modality.from_vectors(values)}, ids=known.ids[:5])
    assert Seen.of(known, np.full(50, "train")).recognise(new)[-1] == code


def test_a_record_of_seen_rows_whose_parts_disagree_is_refused():
    kept = Seen.of(noise(4), np.full(4, "train")).arrays()
    short = kept | {"seen.sketches": kept["seen.sketches"][:3]}
    for record in (short, {"split.digests": np.arange(3), "split.codes": np.zeros(2, np.uint8)}):
        with pytest.raises(ValueError, match="does not hold together"):
            read_seen(record, {"x": 8})


@pytest.mark.parametrize(("steps", "length"), [(6, 8), (5, 5)])
def test_sequences_that_differ_by_up_to_two_steps_are_aligned(steps, length):
    short = np.ones((4, 8, 1)) * (np.arange(8) < steps)[:, None]
    assert set(unpad({"short": short, "long": np.ones((4, 8, 1))})["short"].lengths) == {length}


def test_two_groups_are_too_few_for_three_splits():
    with pytest.raises(ZooError, match=r"Cannot draw a split from 2 group"):
        complete_split(noise(10, groups=list("ab" * 5)), DataConfig())


def test_folds_replace_the_split_that_the_data_has():
    dataset = noise(30, split=["train", "valid", "test"] * 10)
    folds = [complete_split(dataset, DataConfig(cv_folds=3, cv_fold=n)) for n in range(3)]
    assert (np.sum([fold == "test" for fold in folds], axis=0) == 1).all()


def test_missing_values_leave_the_range_as_it_is():
    values = noise(200).modalities["x"].values
    gapped = Modality.from_vectors(np.r_[values, np.full((20, 8), np.nan)])
    with_gaps, without = (Ranges.of(gapped, np.arange(count)) for count in (220, 200))
    assert np.array_equal(with_gaps.floor, without.floor)


def test_short_texts_are_copies_if_most_occur_twice():
    texts = Modality.from_texts([f"no {n}" for n in range(30)] * 2)
    assert Dataset({"text": texts}).copies.tolist() == [*range(30)] * 2
