"""A table gives the same data set in every format. All data here is synthetic."""

import datetime
import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from helpers import write_table
from zoo import ZooError
from zoo_plugins.datasets.table.files import Dialect, read_table

IDS = [f"c{n}" for n in range(12)]
VALUES = np.random.default_rng(0).normal(size=(12, 3)).round(3)
HEADER = ["id", "label", "audio_0", "audio_1"]
ROWS = [[name, *values] for name, values in zip(IDS, VALUES.tolist(), strict=True)]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
COLUMNS = {name: [row[k] for row in ROWS] for k, name in enumerate(HEADER)}


def check(source, **options):
    dataset = zoo.load_data(source, **options)
    assert list(dataset.ids) == IDS
    np.testing.assert_allclose(dataset.columns["label"], VALUES[:, 0])
    np.testing.assert_allclose(dataset.modalities["audio"].values, VALUES[:, 1:], rtol=1e-6)
    return dataset


def workbook(path, **sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def labels():
    write_table("set/labels.csv", {"id": IDS, "label": VALUES[:, 0]})


def test_a_workbook_with_a_title():
    check(workbook("t.xlsx", data=[["Recordings of spring"], [], HEADER, *ROWS], blank=[]))


def test_sheets_are_splits_or_tables_of_features():
    parts = {"Test": ROWS[9:], "train": ROWS[:6], "dev": ROWS[6:9]}
    dataset = check(workbook("t.xlsx", **{k: [HEADER, *rows] for k, rows in parts.items()}))
    assert list(dataset.split) == ["train"] * 6 + ["valid"] * 3 + ["test"] * 3
    audio = [["id", "f0", "f1"], *([row[0], *row[2:]] for row in reversed(ROWS))]
    notes = [["Made by"], ["nobody"]]
    check(workbook("u.xlsx", notes=notes, audio=audio, rows=[r[:2] for r in [HEADER, *ROWS]]))


def test_whole_numbers_and_dates_in_a_workbook():
    rows = [[10**15 + k, datetime.date(2020, 1, 1 + k), "007", k / 2] for k in range(3)]
    table = read_table(Path(workbook("t.xlsx", a=[["id", "day", "c", "x"], *rows])), Dialect())
    first = [table.strings(key)[1] for key in table.columns]
    assert first == ["1000000000000001", "2020-01-02", "007", "0.5"]


@pytest.mark.parametrize("orient", ["records", "index", "columns", "split", "table"])
@pytest.mark.parametrize("indexed", [False, True])
def test_the_json_forms_of_pandas(orient, indexed):
    frame = pytest.importorskip("pandas").DataFrame(COLUMNS)
    frame = frame.set_index("id") if indexed and orient != "records" else frame
    frame.to_json("t.json", orient=orient)
    check("t.json")


@pytest.mark.parametrize(
    "content",
    [
        COLUMNS,
        [HEADER, *ROWS],
        {"version": 2, "clips": RECORDS},
        {"train": RECORDS[:8], "eval": RECORDS[8:]},
        {r[0]: {"label": r[1], "audio": r[2:], "words": [{"at": 0}]} for r in ROWS},
        [{"id": r[0], "label": r[1], "audio": {"a": r[2], "b": r[3]}} for r in ROWS],
    ],
)
def test_other_json_forms(content):
    Path("t.json").write_text(json.dumps(content, indent=1))
    check("t.json")


def test_json_by_id_with_a_list_of_sentences_and_a_truth_value():
    rows = {i: {"text": f"say {i}", "before": ["a", "b"], "ironic": i < "c4"} for i in IDS}
    Path("t.json").write_text(json.dumps(rows))
    dataset = zoo.load_data("t.json", columns={"label": "ironic"})
    assert list(dataset.ids) == IDS
    assert dataset.columns["ironic"].tolist() == [i < "c4" for i in IDS]


def arff(names, rows, last="numeric"):
    lines = ["% made up", "@RELATION t", "@attribute name string"]
    lines += [*(f"@attribute {name} numeric" for name in names), f"@attribute class {last}"]
    return "\n".join([*lines, "@data", "", *rows])


TEXTS = {
    "t.jsonl": "\n".join(map(json.dumps, RECORDS)) + "\n\n",
    "t.csv": "\n".join(",".join(map(str, row)) for row in [HEADER, *ROWS]),
    "t.arff": arff(HEADER[1:], ("'{}',{},{},{},?".format(*row) for row in ROWS)),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_forms_plain_packed_and_cut_short(name):
    Path(name).write_text(TEXTS[name])
    check(name)
    Path(f"{name}.gz").write_bytes(packed := gzip.compress(TEXTS[name].encode()))
    check(f"{name}.gz")
    Path(f"{name}.gz").write_bytes(packed[:-20])
    with pytest.raises(ZooError, match="damaged"):
        zoo.load_data(f"{name}.gz")


def test_wekas_quotes_sparse_rows_and_class():
    rows = [r"'it\'s, so' , 1, 'not bad'", '"b",?,good', "% skipped", "{0 c, 1 3}"]
    Path("t.arff").write_text(arff(["'x 0'"], rows, "{good, 'not bad'}"))
    table = read_table(Path("t.arff"), Dialect())
    assert {key: list(table.strings(key)) for key in table.columns} == {
        "id": ["it's, so", "b", "c"],
        "x_0": ["1", "", "3"],
        "label": ["not bad", "good", "good"],
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("audio.arff", arff("ab", ("'{0}',{2},{3},0.0".format(*row) for row in ROWS))),
        ("audio.json", json.dumps({row[0]: row[2:] for row in reversed(ROWS)})),
        ("audio.jsonl", "\n".join(json.dumps({"id": r[0], "steps": [r[2:]]}) for r in ROWS)),
        (
            "audio.csv",
            "name;frameTime;a;b\n" + "\n".join("'{0}';0;{2};{3}".format(*r) for r in ROWS),
        ),
    ],
)
def test_a_side_table_in_any_format(name, text):
    labels()
    Path("set", name).write_text(text)
    check("set")


def test_other_files_beside_a_table_do_not_disturb_it():
    write_table("set/labels.csv", COLUMNS)
    workbook("set/labels.xlsx", a=[HEADER, *ROWS[:3]])
    Path("set/settings.json").write_text('{"rate": 2, "model": {"width": 3}}')
    Path("set/runs.json").write_text('{"first": {"rate": 2}, "second": {"rate": 3}}')
    Path("set/folds.json").write_text('{"train": ["c1"], "test": ["c2"]}')
    assert list(check("set").modalities) == ["audio"]


def test_split_files_with_long_names_in_several_formats():
    write_table("set/train_mood_v2.csv", {name: cells[:6] for name, cells in COLUMNS.items()})
    Path("set/dev_mood_v2.json").write_text(json.dumps(RECORDS[6:10]))
    workbook("set/holdout_mood_v2.xlsx", a=[HEADER, *ROWS[10:]])
    assert list(check("set").split) == ["train"] * 6 + ["valid"] * 4 + ["test"] * 2


@pytest.mark.parametrize(
    ("column", "codes", "expected"),
    [
        ("split", (0, 1, 2), "train valid test"),
        ("partition", (1, 2, 3), "train valid test"),
        ("set", ("TR", "va", "te"), "train valid test"),
        ("split", ("train", "eval", "test"), "train valid test"),
        ("split", ("train", "dev", "eval"), "train valid test"),
        ("split", ("train", "train", "holdout"), "train train test"),
        ("is_test", (False, False, True), "train train test"),
        ("is_train", (1, 0, 0), "train test test"),
    ],
)
def test_codes_for_splits(column, codes, expected):
    write_table("t.csv", COLUMNS | {column: np.repeat(codes, [8, 2, 2])})
    assert list(check("t.csv").split) == np.repeat(expected.split(), [8, 2, 2]).tolist()


@pytest.mark.parametrize("codes", [(0, 1), (0, 1, 2), (1, 2, 3, 4), ("tr", "va", "te", "eval")])
def test_unclear_codes_are_refused(codes):
    write_table("t.csv", COLUMNS | {"split": np.resize(codes, 12)})
    with pytest.raises(ZooError, match="does not say which rows are for training"):
        zoo.load_data("t.csv")
    assert check("t.csv", ignore="split").split is None


def test_damaged_files_are_named():
    Path("t.json").write_text(json.dumps(RECORDS)[:-9])
    Path("t.xlsx").write_bytes(Path(workbook("t.xlsx", a=[HEADER, *ROWS])).read_bytes()[:-99])
    Path("t.arff").write_text(TEXTS["t.arff"][:60])
    for name in ("t.json", "t.xlsx", "t.arff"):
        with pytest.raises(ZooError, match=f"{name} is damaged"):
            zoo.load_data(name)


def test_sizes_are_limited_before_unpacking(monkeypatch):
    monkeypatch.setattr("zoo.memory.total_memory", lambda: 10**8)
    Path("t.csv.gz").write_bytes(gzip.compress(b"id,label\n" + b"0" * 30_000_000, 1))
    with zipfile.ZipFile(workbook("t.xlsx", a=[HEADER, *ROWS]), "a") as book:
        book.writestr("xl/worksheets/sheet9.xml", '<c r="ZZ900000"><v>1</v></c>')
    for name in ("t.csv.gz", "t.xlsx"):
        with pytest.raises(ZooError, match=r"needs .* GB"):
            read_table(Path(name), Dialect())


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text("ab ,'\"\\%{}", min_size=1).map("x{}x".format), min_size=1, max_size=4))
def test_any_text_survives_arff(texts):
    escaped = (text.replace("\\", "\\\\").replace("'", "\\'") for text in texts)
    Path("t.arff").write_text(arff([], (f"'{text}',1" for text in escaped)))
    assert list(read_table(Path("t.arff"), Dialect()).strings("id")) == texts


@pytest.mark.parametrize(
    ("module", "maker"), [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")]
)
def test_a_frame(module, maker):
    check(getattr(pytest.importorskip(module), maker)(COLUMNS))


@pytest.mark.parametrize("name", [None, "clip", "id"])
def test_a_frames_index_is_its_id_and_paths_start_in_the_working_folder(name):
    pandas = pytest.importorskip("pandas")
    paths = [Path(f"{number}.npy") for number in range(12)]
    for path, values in zip(paths, VALUES, strict=True):
        np.save(path, values[1:])
    cells = {"label": VALUES[:, 0], "audio": paths}
    check(pandas.DataFrame(cells, index=pandas.Index(IDS, name=name)))
    cells = {"label": VALUES[:, 0], "pose": [np.ones((2, 3))] * 11 + [None], "audio": [*VALUES]}
    dataset = zoo.load_data(pandas.DataFrame(cells))
    assert dataset.modalities["pose"].lengths.tolist() == [2] * 11 + [0]
