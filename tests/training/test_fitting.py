"""A fusion of anyone's that is fitted in one go."""

import numpy as np
import pytest
import torch

import zoo
from helpers import arrays, said
from zoo import ZooError, ZooWarning
from zoo.interfaces import FittedFusion
from zoo.nn import vectors
from zoo.testing import ConformanceError, checks_for


class Slope(FittedFusion):
    """The sum of all features, times the factor that validation prefers."""

    deterministic = True

    def __init__(self, widths):
        super().__init__()
        self.register_buffer("factor", torch.ones(()))

    def forward(self, streams):
        total = torch.cat(vectors(streams), dim=1).sum(dim=1, keepdim=True)
        return (self.factor * total).expand(-1, self.out_width)

    def fit(self, fitting):
        self.given, problem = fitting, fitting.problems[0]
        self.factor.fill_(1)
        sums = torch.cat([self(streams) for streams in fitting.valid()]).numpy()
        best = min([-1.0, 0.1, 1.0], key=lambda factor: problem.error(factor * sums))
        self.factor.fill_(best)
        return {"factor": best}


LINEAR = {"model": {"fusion": {"name": "linear", "penalty": 10, "balance": 1}}}
PLAIN = {"model.default_encoders.sequence": "identity"}


def test_it_gets_inputs_in_the_order_of_their_labels_and_no_test_rows():
    data = arrays(400)
    run = zoo.train(Slope, data=data, overrides=PLAIN)
    given = run.model.fusion.given
    for split in ("train", "valid"):
        labels = getattr(given.problems[0], split).values[:, 0]
        assert sorted(labels) == sorted(data["label"][data["split"] == split])
        with torch.no_grad():
            outputs = torch.cat(list(map(run.model.fusion, getattr(given, split)())))
        assert np.corrcoef(outputs[:, 0], labels)[0, 1] > 0.9
    assert [record["chosen"] for record in run.history] == [{"factor": 0.1}]
    assert "factor 0.1" in (run.folder / "MODEL_CARD.md").read_text()
    assert zoo.evaluate(run.folder, data) == pytest.approx(run.metrics["test"])


def test_settings_of_gradient_descent_are_named_and_passed_over():
    options = {"data": arrays(), "methods": ["unimodal"], "epochs": 7}
    with pytest.warns(
        ZooWarning, match="without the method unimodal, train.epochs, the head's loss"
    ):
        run = zoo.train(LINEAR, head={"name": "regression", "loss": "mse"}, **options)
    assert len(run.history) == 1
    assert "one go" not in said(zoo.train, LINEAR, data=arrays())
    assert "audio stay untrained" in said(
        zoo.train, LINEAR, data=arrays(), encoders={"audio": "gru"}
    )


def test_init_gives_it_trained_encoders_but_no_earlier_fit():
    start = zoo.train("concat", data=arrays(), epochs=1)
    probe = zoo.train(LINEAR, data=arrays(), init=start.folder)
    torch.testing.assert_close(probe.model.encoders.state_dict(), start.model.encoders.state_dict())
    with pytest.raises(ZooError, match="neither go on from an earlier fit"):
        zoo.train(probe.model, data=arrays())


def test_an_interrupted_fit_is_done_again_and_a_finished_one_is_kept():
    def stop(trainer):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        zoo.train(LINEAR, data=arrays(), output="run", on_epoch=stop)
    resumed = zoo.train(data=arrays(), output="run", resume=True)
    assert resumed.metrics == zoo.train(LINEAR, data=arrays()).metrics
    again = zoo.train(data=arrays(), output="run", resume=True, on_epoch=stop)
    np.testing.assert_array_equal(*(run.model.predict(arrays()).scores for run in (again, resumed)))


class Random(Slope):
    def fit(self, fitting):
        self.factor.uniform_(0.5, 1)
        return {}


class Wrong(Slope):
    def fit(self, fitting):
        self.factor.fill_(-1)
        return {}


def test_the_kit_catches_a_fit_that_is_random_or_learns_nothing():
    def check(fusion):
        return next(check for check in checks_for(fusion) if check.name == "fitting")()

    check(Slope)
    for fusion, problem in ((Random, "second fit"), (Wrong, "no nearer")):
        with pytest.raises(ConformanceError, match=problem):
            check(fusion)
