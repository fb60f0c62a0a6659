"""No output destroys an input, a file of someone else's, or a result that has no successor yet."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import zoo
from helpers import ROOT, arrays, python, saved
from zoo import ZooError
from zoo.cli import main
from zoo.io.authorship import written_by_zoo
from zoo.io.files import atomic, write_text
from zoo.training.folder import RunFolder

TABLE = "id,label,a_0,b_0\n" + "".join(f"s{n},{n}.5,{n % 7},{n % 5}\n" for n in range(40))
SMALL = {"model.default_encoders.sequence.hidden": 3, "model.default_encoders.vector.hidden": 3}


def contents(*places):
    paths = [p for place in map(Path, places) for p in (place, *place.rglob("*"))]
    return {path: path.read_bytes() for path in paths if path.is_file()}


def train(model="df", **arguments):
    usual = {"data": arrays(), "epochs": 3, "output": "run", "overrides": SMALL}
    return zoo.train(model, **usual | arguments)


def stop(_):
    raise KeyboardInterrupt


@pytest.fixture
def project():
    """A run, and the same data as a table, a converted file and a folder."""
    Path("folder").mkdir()
    for name in ("table.csv", "folder/table.csv"):
        Path(name).write_text(TABLE)
    zoo.convert_data("table.csv", "converted.safetensors")
    run = train("tfn", data="table.csv", epochs=1)
    zoo.save(run.model, "model.safetensors")
    zoo.save(run.model, "config.yaml")
    return run


def test_no_command_changes_a_byte_of_its_inputs(project):
    """Each is forced onto one of its inputs, under that one's own name or through a link."""
    rng, refused = random.Random(0), 0
    zoo.save(project.model, "folder/kept.safetensors")
    for number in range(140):
        data = rng.choice(["table.csv", "converted.safetensors", "folder"])
        model = rng.choice(["run", "model.safetensors"])
        command, inputs = [
            (["train", "df", "--epochs", "1", "--data", data], [data]),
            (["compose", "config.yaml", "--data", data], ["config.yaml", data]),
            (["predict", model, "--data", data], [model, data]),
            (["explain", model, "--data", data], [model, data]),
            (["compress", model, "--data", data, "--error", "0.1"], [model, data]),
            (["export", model], [model]),
            (["data", "convert", data], [data]),
        ][number % 7]
        before = contents(*inputs)
        victim = rng.choice(sorted(path for path in before if path.name != ".lock"))
        name = {"train": "model.safetensors", "explain": "samples.csv"}.get(command[0])
        output = place = Path(f"out{number}") / (name or victim.name)
        place.parent.mkdir()
        way = rng.choice(["symbolic", "hard", *([] if name else ["itself", "linked folder"])])
        if way == "symbolic":
            place.symlink_to(victim.absolute())
        elif way == "hard":
            place.hardlink_to(victim)
        elif way == "itself":
            output = place.parent / ".." / victim
        else:
            (place.parent / "link").symlink_to(victim.parent.absolute())
            output = place.parent / "link" / victim.name
        with pytest.raises(SystemExit) as ending:
            main([*command, "-o", str(output.parent if name else output), "--force"])
        assert contents(*inputs) == before, (command, output)
        refused += ending.value.code == 1
    assert refused == 140


def test_data_that_only_a_config_or_an_option_names_is_an_input_too(project, cli):
    Path("mine.yaml").write_text("model: {fusion: df}\ndata: converted.safetensors\n")
    refusal = cli("compose", "mine.yaml", "-o", "converted.safetensors", "--force", fails=True)
    assert "never modified" in refusal.err
    cli("predict", "run", "--data", "table.csv", "-o", "stacked.csv")
    side = ["--set", "data.features.a=stacked.csv", "-o", "stacked.csv", "--force"]
    assert "never modified" in cli("predict", "run", "--data", "table.csv", *side, fails=True).err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("split.csv", "id,split\na,train\n"),
        ("config.yaml", "model:\n  fusion: lmf\n"),
        ("model.safetensors", "mine"),
        ("predictions.csv", "id,prediction,annotator\na,1,ann\n"),
        ("metrics.json", '{"valid": {}}'),
        ("provenance.json", "{}"),
        ("MODEL_CARD.md", ""),
    ],
)
@pytest.mark.parametrize("flag", ["force", "resume"])
def test_a_run_spares_files_of_others_and_says_so_before_it_reads_the_data(name, text, flag):
    write_text(Path("run") / name, text)
    with pytest.raises(ZooError, match="not as zoo wrote it"):
        train(data="absent.npz", **{flag: True})
    assert contents("run") == {Path("run") / name: text.encode()}


def test_no_function_replaces_a_file_or_a_link_of_someone_elses(project):
    model, predictions = project.model, project.model.predict("table.csv")
    writers = {
        "a.safetensors": lambda path: zoo.save(model, path, force=True),
        "a.yaml": lambda path: zoo.save(model, path, force=True),
        "a.csv": lambda path: predictions.save(path, force=True),
        "a.onnx": lambda path: zoo.export(model, path, force=True),
        "b.safetensors": lambda path: zoo.convert_data("table.csv", path, force=True),
        "c.safetensors": lambda p: zoo.compress(model, "table.csv", ranks=1, output=p, force=True),
        "report.html": lambda _: zoo.explain(model, "table.csv", output=".", force=True),
    }
    for name, write in writers.items():
        Path(name).write_text(TABLE)
        with pytest.raises(ZooError, match="not as zoo wrote it"):
            write(name)
        assert Path(name).read_text() == TABLE
        Path(name).unlink()
        Path(name).symlink_to("nowhere")
        with pytest.raises(ZooError, match="not as zoo wrote it"):
            write(name)


def test_a_config_or_a_card_that_someone_has_added_to_is_kept(project):
    for name in ("config.yaml", "MODEL_CARD.md"):
        text = (path := Path("run") / name).read_text(encoding="utf-8")
        write_text(path, text + "# why I chose this\n")
        with pytest.raises(ZooError, match=name):
            train(force=True)
        write_text(path, text)


def test_a_hash_sign_in_a_path_is_no_comment():
    data = saved(arrays(), "take # 2.npz")
    assert train(data=data, epochs=1).metrics == train(data=data, epochs=1, force=True).metrics


def test_earlier_outputs_are_replaced_with_force_also_inside_the_run(project, cli):
    commands = [
        ["predict", "run", "--data", "table.csv", "-o", "run/new.csv"],
        ["explain", "run", "--data", "table.csv", "-o", "run"],
        ["compress", "run", "--data", "table.csv", "--ranks", 2, "-o", "run/small.safetensors"],
        ["compose", "df", "--data", "table.csv", "-o", "other.yaml"],
        ["data", "convert", "table.csv", "-o", "other.safetensors"],
    ]
    for command in commands:
        cli(*command)
        assert "--force" in cli(*command, fails=True).err
        cli(*command, "--force")
    weights = Path("run/model.safetensors").read_bytes()
    cli("train", "run/config.yaml", "-o", "run", "--force")
    cli("train", "run/config.yaml", "-o", "run", "--resume")
    assert Path("run/model.safetensors").read_bytes() == weights
    assert {path.name for path in Path("run").glob(".*")} <= {".lock"}


def test_the_first_releases_files_count_as_zoos_own():
    shutil.copytree(ROOT / "tests/formats/synthetic-run-1", "run")
    assert all(map(written_by_zoo, Path("run").iterdir()))
    assert written_by_zoo(ROOT / "tests/formats/synthetic-data-1.safetensors")
    assert RunFolder(Path("run")).version == 1
    assert RunFolder(train(force=True).folder).version == 2


def test_a_forced_run_that_fails_leaves_the_good_run():
    good = train()
    before = contents("run")
    with pytest.raises(ZooError, match="not finite"):
        train(force=True, overrides={"train.lr": 1e30, "train.batch_size": 4})
    assert contents("run") == before
    assert train(None, resume=True, overrides={}).metrics == good.metrics


def test_an_interrupted_forced_run_leaves_the_good_run_and_resumes():
    good, whole = train(), train("lmf", output="whole")
    before = contents("run")
    with pytest.raises(KeyboardInterrupt):
        train("lmf", force=True, on_epoch=stop)
    assert contents("run").items() >= before.items()
    assert train(resume=True).metrics == good.metrics
    epochs = []
    resumed = zoo.train(data=arrays(), output="run", resume=True, on_epoch=epochs.append)
    assert (resumed.metrics, len(epochs)) == (whole.metrics, 2)
    assert zoo.evaluate("run", arrays()) == pytest.approx(whole.metrics["test"])
    assert {p.name for p in contents("run")} == {p.name for p in contents("whole")}


@pytest.mark.parametrize("moved", [0, 1, 2, 3, 7])
def test_a_run_that_is_cut_off_as_it_moves_in_is_completed(moved, monkeypatch):
    train(epochs=1)
    whole, move, moves = train("lmf", epochs=1, output="whole"), Path.replace, []

    def replace(path, target):
        if path.parent.name == ".successor":
            moves.append(path)
            if len(moves) > moved:
                raise KeyboardInterrupt
        return move(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Path, "replace", replace)
        train("lmf", epochs=1, force=True)
    assert zoo.load("run").config.model.fusion["name"] in ("df", "lmf")
    resumed = zoo.train(data=arrays(), output="run", resume=True, on_epoch=stop)
    assert resumed.metrics == whole.metrics == json.loads(Path("run/metrics.json").read_text())


def test_a_killed_write_is_cleared_by_the_next_and_a_live_one_is_not():
    script = (
        "import pathlib, sys; from zoo.io.files import atomic\n"
        "with atomic(pathlib.Path('out/a')) as scratch:\n"
        "    scratch.with_name('.tmp-of-a-library').write_text('half'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as writer:
        writer.stdout.readline()
        write_text(Path("out/b"), "whole")
        assert b"half" in contents("out").values()
        writer.kill()
        writer.wait()
    Path(f"out/.{'0' * 32}.partial").write_text("left by the first release")
    Path("out/.mine.partial").write_text("mine")
    write_text(Path("out/b"), "whole")
    assert sorted(path.name for path in Path("out").iterdir()) == [".mine.partial", "b"]


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing():
    write_text(Path("a"), "old")
    with pytest.raises(ZeroDivisionError), atomic(Path("a")) as scratch:
        scratch.write_text(str(1 / 0))
    assert (list(Path().iterdir()), Path("a").read_text()) == ([Path("a")], "old")


def test_an_output_that_cannot_be_made_is_refused_before_the_work():
    Path("file").touch()
    for work in (
        lambda: train(data="absent", output="file/run"),
        lambda: zoo.export("x", "file/m"),
    ):
        with pytest.raises(ZooError, match="a folder is needed"):
            work()


def test_any_flipped_bit_of_a_training_state_is_noticed():
    whole = train(output="whole", epochs=2)
    with pytest.raises(KeyboardInterrupt):
        train(output="cut", epochs=2, on_epoch=stop)
    content, rng = Path("cut/resume.safetensors").read_bytes(), random.Random(0)
    for place in [content.index(b"stale") + 9, *rng.sample(range(len(content)), 12)]:
        damaged = bytearray(content)
        damaged[place] ^= 1
        Path("cut/resume.safetensors").write_bytes(damaged)
        with pytest.raises(ZooError, match=r"damaged.*Delete it"):
            train(output="cut", epochs=2, resume=True)
    Path("cut/resume.safetensors").unlink()
    assert train(output="cut", epochs=2, resume=True).metrics == whole.metrics


@pytest.mark.parametrize("version", [3, 0, "1", None])
def test_a_run_folder_of_an_unknown_version_is_refused(version):
    provenance = train(epochs=1).provenance | {"format_version": version}
    Path("run/provenance.json").write_text(json.dumps(provenance))
    before = contents("run")
    for flag in ("resume", "force"):
        with pytest.raises(ZooError, match=r"run folder format.*Upgrade"):
            train(epochs=1, **{flag: True})
    assert contents("run") == before


def test_redirected_predictions_are_utf8_whatever_the_console():
    data = saved(arrays(10, split=False) | {"id": [f"映画é{n}" for n in range(10)]})
    zoo.save(model := zoo.compose("df", data=data), "model.safetensors")
    command = [sys.executable, "-m", "zoo", "predict", "model.safetensors", "--data", data]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    ids = [line.partition(",")[0] for line in done.stdout.decode("utf-8").splitlines()[1:]]
    assert ids == list(model.predict(data).ids)
    assert ids[0] == "映画é0"


def test_the_command_tunes_its_own_allocator_without_importing_torch():
    script = (
        "import atexit, sys, zoo.cli, zoo.memory\n"
        "calls = zoo.memory.reuse_freed_memory.cache_info\n"
        "before = calls().misses\n"
        "atexit.register(lambda: print(before, calls().misses, 'torch' in sys.modules))\n"
        "zoo.cli.main()"
    )
    assert python("-c", script, "list").stdout.splitlines()[-1] == "0 1 False"
