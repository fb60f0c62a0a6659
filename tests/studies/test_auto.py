"""`zoo auto`, with a small portfolio and a clock that only training and extraction move."""

import json
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import media
import zoo
from helpers import arrays, catalog_with, read_csv, saved, write_table
from zoo.data import Extractor, Features
from zoo.errors import ZooError, ZooWarning
from zoo.model.checkpoint import weights_digest
from zoo.plugins.catalog import Catalog
from zoo.studies import deadline
from zoo.studies.auto.keeper import Keeper
from zoo.studies.auto.lanes import Lanes
from zoo.training.stepper import Stepper

LINEAR = {"model": "linear", "stage": "first", "simple": True}
NETWORK = {
    "model": "concat",
    "stage": "first",
    "settings": {
        "train.epochs": 3,
        "train.batch_size": 16,
        "train.lr": 0.03,
        "train.methods.augment.warp": 0,  # the labels are exact means over time
        "model.default_encoders": {"sequence": "identity"},
    },
}
CLOCK = SimpleNamespace(now=0.0, update=0.0)


@pytest.fixture(autouse=True)
def registry(monkeypatch):
    """The defaults that a test may change."""
    policy = Catalog.discover().default("auto") | {"folds": 2, "most_refinements": 0}
    own = {"auto": policy, "portfolio": {"linear": LINEAR, "network": NETWORK}}
    default, names, update = Catalog.default, Catalog.names, Stepper.update
    monkeypatch.setattr(Catalog, "default", lambda c, key: own.get(key) or default(c, key))
    monkeypatch.setattr(
        Catalog, "names", lambda c, kind: list(own) if kind == "default" else names(c, kind)
    )

    def timed(stepper):
        CLOCK.now += CLOCK.update
        update(stepper)

    CLOCK.now = CLOCK.update = 0.0
    monkeypatch.setattr(deadline, "now", lambda: CLOCK.now)
    monkeypatch.setattr(Stepper, "update", timed)
    return own


def data(count=80, **more):
    return arrays(count, widths={"audio": 3}, **more)


def run(source, **options):
    return zoo.auto(source, **{"output": "out", "workers": 1, "device": "cpu"} | options)


def trials(found):
    return {trial["name"]: trial for trial in found.results["trials"]}


def members(model):
    return getattr(model, "members", [model])


def test_the_folder_is_a_saved_model_with_a_report(cli, registry):
    registry["portfolio/more"] = {"broken": {"settings": {"model.fusion.nonsense": 1}}}
    registry["portfolio"]["text"] = {"text": "raw", "needs": ["text"]}
    path = saved(data(split=False) | {"group": np.arange(80) // 4})
    shown = cli("auto", "--data", path, "-o", "out", "--workers", 1)
    results = json.loads(Path("out/auto.json").read_text())
    assert results["verdict"] in shown.out
    assert "optimistic" in shown.out
    assert "The candidate broken failed" in shown.err
    assert "no labelled test rows" not in shown.err
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("nonsense", "It is for raw text", "network", "runs/"))
    assert zoo.evaluate("out", path) == pytest.approx(results["test"])
    tested = [row["id"] for row in read_csv("out/predictions.csv")]
    assert tested == zoo.predict("out", path, split="test").ids.tolist()
    with pytest.raises(ZooError, match="no valid rows"):  # they have trained the other folds
        zoo.evaluate("out", path, split="valid")

    held_out = []
    for folder in results["trials"][0]["runs"]:
        split = {row["id"]: row["split"] for row in read_csv(Path("out", folder, "split.csv"))}
        assert {split[name] for name in tested} == {""}
        assert all(len({split[str(4 * g + k)] for k in range(4)}) == 1 for g in range(20))
        held_out += [name for name in split if split[name] == "valid"]
    assert sorted(held_out + tested) == sorted(map(str, range(80)))


def test_the_test_labels_change_no_weight():
    own = data()
    other = own | {"label": np.where(own["split"] == "test", -5 * own["label"], own["label"])}
    first, second = run(own), run(other, output="other")
    assert first.metrics["test"] != second.metrics["test"]
    assert first.metrics["valid"] == second.metrics["valid"]
    assert [t["weight"] for t in trials(first).values()] == [
        t["weight"] for t in trials(second).values()
    ]
    assert list(map(weights_digest, members(first.model))) == list(
        map(weights_digest, members(second.model))
    )


def test_it_resumes_and_owns_up_to_a_second_look_at_the_test(registry):
    registry["portfolio"] = {"network": NETWORK}
    first, again = run(data()), run(data())
    assert (first.executed, again.executed) == (2, 0)
    assert again.metrics == first.metrics
    assert not again.results["earlier_test_scores"]
    registry["portfolio"]["linear"] = LINEAR
    with pytest.warns(ZooWarning, match="seen before"):
        more = run(data())
    assert more.executed == 2
    (earlier,) = Path("out").glob("earlier*/model.safetensors")
    assert zoo.evaluate(earlier, data()) == pytest.approx(first.metrics["test"])


def test_it_leaves_alone_what_is_not_its_own():
    Path("out").mkdir()
    Path("out/model.safetensors").write_text("mine")
    with pytest.raises(ZooError, match="something other than a study"):
        run(data())
    Path("out/study.json").write_text('{"format_version": 1, "files": []}')
    with pytest.raises(ZooError, match="zoo did not write"):
        run(data())
    assert Path("out/model.safetensors").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"time": 0}, "above 0"),
        ({"time": float("nan")}, "above 0"),
        ({"metric": "auc"}, "Unknown metric"),
        ({"overrides": {"model.fusion": "lmf"}}, "chooses its own"),
        ({"overrides": {"train.lrr": 1}}, "lrr"),
    ],
)
def test_a_mistake_is_named_before_any_training(options, words):
    with pytest.raises(ZooError, match=words):
        run(data(), **options)
    assert not Path("out").exists()


def test_a_run_keeps_its_best_epoch_at_the_deadline(registry):
    endless = NETWORK["settings"] | {"train.epochs": 500, "train.patience": 0}
    registry["portfolio"] = {
        "linear": LINEAR,
        "whole": NETWORK | {"settings": endless | {"train.lr": 0.01}, "whole": True},
        "endless": NETWORK | {"settings": endless},
        "late": LINEAR | {"stage": "later"},
    }
    CLOCK.update = 2.0
    found = run(data(200), time=100)
    assert 90 <= CLOCK.now <= 100
    assert "a run would take about" in trials(found)["whole"]["note"]
    (folder,) = trials(found)["endless"]["runs"]
    assert 5 < len(json.loads(Path("out", folder, "history.json").read_text())) < 10
    assert found.results["skipped"] == {"late": "No time was left."}
    assert "endless, again" in trials(run(data(200), time=30))


def test_a_run_that_is_slow_to_hand_in_its_result_is_not_lost(monkeypatch):
    wait = Lanes.wait

    def late(lanes, until):
        if until is not None and until < 101:
            CLOCK.now = until
            return []
        return wait(lanes, until)

    monkeypatch.setattr(Lanes, "wait", late)
    monkeypatch.setattr(deadline.Deadline, "_require_room", lambda *_: None)
    found = run(data(), time=100)
    assert sum(len(trial["runs"]) for trial in found.results["trials"]) == 2


def test_with_no_time_there_is_still_a_model(registry):
    registry["portfolio"], CLOCK.update = {"network": NETWORK}, 2.0
    with pytest.warns(ZooWarning, match="over the 1 s allowed"):
        found = run(data(), time=1)
    assert isinstance(zoo.load("out"), zoo.Model)
    assert zoo.evaluate("out", data())["mae"] == pytest.approx(found.metrics["test"]["mae"])


def test_a_kill_leaves_the_best_model_so_far(monkeypatch, registry):
    registry["portfolio"], save = {"linear": LINEAR}, Keeper.save

    def interrupt(keeper, mixture):
        save(keeper, mixture)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Keeper, "save", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run(data())
    assert not Path("out/metrics.json").exists()
    assert zoo.evaluate("out", data())["corr"] > 0.5
    assert run(data()).executed == 1


def test_it_drops_a_useless_modality_and_ends_when_nothing_gains(registry):
    registry["auto"] |= {"most_refinements": 50, "patience": 1, "small_validation": 0}
    own = data(200) | {"junk": np.random.default_rng(1).normal(size=(200, 60))}
    found = run(own)
    assert found.results["folds"] == 1
    assert "network on audio" in trials(found)
    assert "network on junk" not in trials(found)
    assert 0 < sum("#" in name for name in trials(found)) < 10


def test_joint_tasks_get_a_decision_rule_for_a_rare_class():
    own = data(200)
    rare = np.where(own["label"] > 1.1, "high", "usual")
    columns = {f"audio_{k}": own["audio"][:, 0, k] for k in range(3)}
    gaps = [value if row % 7 else "" for row, value in enumerate(own["label"])]
    table = write_table("t.csv", columns | {"kind": rare, "level": gaps})
    found = run(table, overrides={"data.columns.label": ["kind", "level"]})
    assert zoo.load("out").target.decision[0] > 0
    assert found.metrics["test"]["balanced_accuracy.kind"] > 0.7
    assert zoo.evaluate("out", table) == pytest.approx(found.metrics["test"])


class Slow(Extractor):
    """The size of a file, at a price."""

    reads = ("image",)

    def __init__(self, *, seconds: float = 0.0) -> None:
        self.seconds = seconds

    def extract(self, loaded, device):
        CLOCK.now += self.seconds * len(loaded)
        return [Features(np.array([len(item), sum(item) % 7], np.float32)) for item in loaded]


@pytest.mark.parametrize(
    ("prices", "words"),
    [([9, 0.5], "gets the extractor slow"), ([9, 3], "photo is left out")],
)
def test_extraction_falls_back_to_what_fits(registry, prices, words):
    ladder = [{"name": "slow", "seconds": price} for price in prices]
    registry["extractors"], registry["portfolio"] = {"image": ladder[0]}, {"linear": LINEAR}
    registry["auto"] |= {"extractors": {"image": ladder[1:]}}
    photos = [f"{n}.png" for n in range(60)]
    for n, name in enumerate(photos):
        media.write_image(name, media.picture((4 * n, 0, 0)))
    sizes = np.random.default_rng(0).random((2, 60))
    table = write_table("t.csv", {"photo": photos, "area": sizes[0], "label": sizes.sum(axis=0)})
    catalog = catalog_with(("extractor", "slow", Slow))
    with pytest.warns(ZooWarning, match=f"{words}.*would take about"):
        found = run(table, time=120, catalog=catalog)
    assert CLOCK.now < 120
    assert ("linear" in trials(found)) == (prices[1] < 1)
    assert "linear on table" in trials(found)
    model = zoo.load("out", catalog=catalog)
    assert zoo.evaluate(model, table)["mae"] == pytest.approx(found.metrics["test"]["mae"])


def test_a_run_that_outlasts_the_time_is_given_up():
    class Stuck:
        def __init__(self):
            self.ended = threading.Event()
            self.close = self.ended.set

        def run(self, tasks, datasets):
            self.ended.wait(60)
            yield tasks[0], "ended"

    lanes = Lanes([Stuck(), Stuck()], {})
    lanes.start("slow", None)
    lanes.start("quick", None)
    lanes.executors[0].close()
    assert lanes.wait(None) == [("quick", "ended", None)]
    assert (lanes.wait(until=CLOCK.now), lanes.busy) == ([], True)
    lanes.close()
    assert lanes.executors[1].ended.is_set()


def test_a_chosen_text_extractor_leaves_the_words_to_the_candidates_that_read_them(registry):
    registry["portfolio"] = {"frozen": LINEAR, "words": LINEAR | {"text": "raw"}}
    texts = [f"{word} film number {row}" for row, word in enumerate(["fine", "dull"] * 30)]
    source = {"text": np.array(texts), "label": np.resize(["up", "down"], 60)}
    missing = {"data.extractors.raw_text": {"name": "hf-text", "model": "./no-such-folder"}}
    with pytest.warns(ZooWarning, match="text is only read raw .*no-such-folder"):
        found = run(source, overrides=missing)
    assert found.metrics["test"]["accuracy"] == 1


def test_a_context_is_tried_only_where_the_data_states_an_order_of_turns(registry):
    settings = NETWORK["settings"] | {"model.context": "gru", "train.epochs": 1}
    in_context = NETWORK | {"settings": settings, "needs": ["conversation"]}
    registry["portfolio"] = {"linear": LINEAR, "talk": in_context}
    talks = data() | {"conversation": np.arange(80) // 4}
    assert run(talks).results["skipped"] == {"talk": "It is for conversations."}
    ordered = run(talks | {"order": np.arange(80) % 4}, output="ordered")
    assert trials(ordered)["talk"]["runs"]
    assert not ordered.results["skipped"]
