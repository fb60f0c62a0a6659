"""Tables and figures keep users' text as text, and stay readable when there is much to show."""

import csv
import io
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.errors import ZooWarning
from zoo.metrics import Column
from zoo.reports import latex, plots
from zoo.reports.exhibits import stems
from zoo.reports.projection import places
from zoo.reports.scores import ScoreColumn
from zoo.reports.tables import Cell, Table

HOSTILE = Table(["a_b & c"], [[r"\input{x} 100% $5 #1 ^~ <b>|"], ["[1] *star*"], ["0.5 ± 0.1"]])


def test_users_text_stays_text_in_markdown_and_latex():
    assert r"| \\input{x} 100% \$5 \#1 ^\~ \<b\>\| |" in HOSTILE.markdown()
    assert r"\textbackslash{}input\{x\} 100\% \$5 \#1" in latex.tabular(HOSTILE)
    assert latex.text("a--b é 中文") == r"a-{}-b é \unicodetext{中文}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_any_character_compiles():
    codes = [*range(0x500), *range(0x1E00, 0x2300), 0x4E2D, 0xD800, 0x1F600]
    rows = [["".join(map(chr, codes[k : k + 60])), "[x]"] for k in range(0, len(codes), 60)]
    table = Table(["*", "%"], [*rows, ["[2]", "}"]], ["$", "$"], caption="one\n\\two")
    start, end = r"\documentclass{article}\usepackage{booktabs}\begin{document}", r"\end{document}"
    Path("paper.tex").write_text(start + latex.tabular(table) + end, encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)
    assert Path("paper.pdf").exists()


def test_a_csv_keeps_numbers_plain_and_columns_of_one_name_apart():
    table = Table(["x", "x", "=y"], [["@a", Cell("-0.5", "0.1", "†", bold=True), None]])
    assert list(csv.reader(io.StringIO(table.csv()))) == [
        ["x", "x'", "x sd", "x mark", "'=y"],
        ["'@a", "-0.5", "0.1", "†", ""],
    ]


@given(st.lists(st.lists(st.integers(0, 20), max_size=2), max_size=5), st.sampled_from([1, -1]))
def test_just_the_cells_that_show_the_best_value_are_bold(counts, sign):
    values = [[count / 3000 for count in own] for own in counts]
    cells = ScoreColumn(Column("Acc", share=True), sign, values).cells()
    shown = {sign * float(cell.text) for cell in cells if cell}
    assert [cell is None for cell in cells] == [not own for own in counts]
    for cell in filter(None, cells):
        assert cell.bold == (len(shown) > 1 and sign * float(cell.text) == max(shown))


@pytest.mark.parametrize(
    ("error", "text"), [(0.6604, "0.660"), (2e-5, "0.0000200"), (4e4, "40000")]
)
def test_an_error_keeps_its_digits_on_any_scale(error, text):
    assert ScoreColumn(Column("MAE"), -1, [[error]]).cells()[0].text == text


@given(st.lists(st.text("aA/.2- 中", max_size=3), unique=True))
def test_names_become_distinct_and_plain_in_files(names):
    found = list(stems(names).values())
    assert len(set(found)) == len(names)
    assert all(stem.isascii() and stem.replace("-", "").isalnum() for stem in found)


def test_a_long_legend_stays_inside_its_figure_and_text_is_never_mathematics():
    names = [r"_$\frac{a}$ <b>中", *(f"a model with a long name, number {k}" for k in range(15))]
    with matplotlib.rc_context({"text.usetex": True, "font.size": 40}):
        svg = plots.lines(dict.fromkeys(names, ([1, 2], [0, 1])), "x\0", "y")
    assert f" {names[0]}" in ElementTree.fromstring(svg).itertext()
    with pytest.warns(ZooWarning, match="lacks some letters"):
        svg.file("png")
    with pytest.warns(UserWarning, match="Glyph"):
        legend, axes = svg.figure.legends[0].get_window_extent(), svg.figure.axes[0].bbox
    assert 0 <= legend.x0 < legend.x1 <= svg.figure.bbox.x1
    assert 0 <= legend.y0 < legend.y1 < axes.y0


def test_many_points_become_one_small_picture():
    values = np.random.default_rng(0).normal(size=(2, 50_000))
    assert len(plots.agreement({"": tuple(values)}, "true", "predicted")) < 40_000


def test_a_map_keeps_clusters_apart_copies_together_and_absent_rows_out():
    vectors = np.random.default_rng(0).normal(size=(42, 5)) + 20 * (np.arange(42) % 2)[:, None]
    vectors[40], vectors[41] = vectors[0], 0
    found = places(vectors)
    distances = np.linalg.norm(found[:40, None] - found[:40], axis=2) + 1e9 * np.eye(40)
    assert (distances.argmin(axis=1) % 2 == np.arange(40) % 2).all()
    assert (found[40] == found[0]).all()
    assert np.isnan(found[41]).all()
    assert np.isfinite(places(np.ones((3, 1)))).all()
