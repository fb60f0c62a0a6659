"""The manual's commands and snippets run, on small synthetic files and for one epoch."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest

import layouts
import media
import zoo
from helpers import ROOT, arrays
from zoo.config.layering import as_choice
from zoo.io.yamlio import parse_yaml
from zoo.plugins.catalog import Catalog
from zoo.studies import study
from zoo.studies.executors import InProcess
from zoo.training.loop import Trainer

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a real install or shell, which test_packaging.py and test_cli.py provide.
ELSEWHERE = ("--install-completion", "check my-fusion", "--fusion my-fusion")
ELSEWHERE += ("QMF EFNN",)  # fifty runs; test_paper.py takes one seed


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def files(tiny_bert, monkeypatch):
    monkeypatch.setattr(Trainer, "finished", property(lambda trainer: bool(trainer.history)))
    monkeypatch.setattr(study, "LocalWorkers", lambda *_: InProcess(study.default_catalog()))
    Path(layouts.mmsa(layouts.make_samples((6, 3, 4)))).rename("mosi.pkl")
    np.savez("transcripts.npz", **arrays(widths={"audio": 2}), text=np.resize(["fine", "dull"], 60))
    Path("my-bert").symlink_to(tiny_bert)
    rows = [[n, *np.random.default_rng(n).random(4)] for n in range(20)]
    layouts.write_rows("clips.csv", [["clip", "mood", "f0", "energy", "au1"], *rows])


@pytest.fixture
def videos(tiny_vision, tiny_whisper, monkeypatch):
    """Synthetic clips, and tiny random networks in place of the default backbones."""
    for n in range(12):
        frames = [media.picture((20 * n, 0, 0))] * 10
        media.write_video(
            "clip.mp4" if n == 11 else f"{n}.mp4", frames, sound=media.tone(200 + 50 * n)
        )
    layouts.write_rows(
        "videos.csv", [["video", "label"], *([f"{n}.mp4", "ab"[n % 2]] for n in range(11))]
    )
    defaults, usual = {"video": tiny_vision, "sound": tiny_whisper}, Catalog.default

    def default(catalog, key):
        found = usual(catalog, key)
        tiny = {
            k: as_choice(found[k]) | {"model": m}
            for k, m in defaults.items()
            if key == "extractors"
        }
        return found | tiny if tiny else found

    monkeypatch.setattr(Catalog, "default", default)


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if p.stem not in ("reference", "benchmarks", "architecture")],
    ids=lambda p: p.stem,
)
def test_a_page_runs_as_written(page, files, cli, request, monkeypatch):
    if page.stem not in ("quickstart", "config"):  # `cnn` trains and exports sooner
        monkeypatch.setitem(study.default_catalog().default("encoders"), "sequence", "cnn")
    if "videos.csv" in page.read_text(encoding="utf-8"):
        request.getfixturevalue("videos")
    ran = 0
    for language, code in blocks(page):
        if language == "sh":
            for command in re.findall(r"(?:^|/bin/)zoo (.*)", code, re.MULTILINE):
                if not any(words in command for words in ELSEWHERE):
                    ran += bool(cli(*shlex.split(command, comments=True)).out)
        elif language == "python":
            exec(code, {"__file__": "snippet.py"})
        elif language == "csv":
            Path("table.csv").write_text(code)
            assert len(zoo.load_data("table.csv").modalities) == 2
        elif language == "yaml" and "model" in parse_yaml(code, page.name):
            Path("config.yaml").write_text(code)
            assert zoo.train("config.yaml").metrics["test"]
        elif language == "yaml":
            assert zoo.tune(
                "lmf", data="mosi.pkl", trials=2, space=parse_yaml(code, page.name)
            ).results
    assert ran


def test_the_reference_is_current():
    generated = runpy.run_path(ROOT / "docs/generate.py")["reference"]()
    assert generated == (ROOT / "docs/reference.md").read_text(encoding="utf-8")


def test_links_lead_somewhere():
    links = [
        (p, link)
        for p in PAGES
        for link in re.findall(r"\]\(([\w./-]+)[)#]", p.read_text(encoding="utf-8"))
    ]
    assert len(links) > 10
    assert not [link for page, link in links if not (page.parent / link).exists()]


def test_ci_ends_with_the_readmes_test_command():
    assert (ROOT / ".ci/run").read_text().splitlines()[-1] in (ROOT / "README.md").read_text(
        encoding="utf-8"
    )
