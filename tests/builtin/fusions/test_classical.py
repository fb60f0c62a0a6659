"""`linear` and `forest`: scikit-learn's own predictions, from tensors alone."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge

import zoo
from helpers import stream
from zoo import ZooError, ZooWarning
from zoo.data import Dataset, LabelSet, Modality
from zoo.interfaces import Stream
from zoo_plugins.encoders.words import Words
from zoo_plugins.fusions.classical import base, forest
from zoo_plugins.fusions.classical.features import NGrams, statistics
from zoo_plugins.fusions.classical.trees import Tree, Trees

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, size=(150, 4)).astype(np.float32)
SPLIT = np.resize(["train", "train", "train", "valid", "test"], len(X))
TRAIN, TEST = SPLIT == "train", SPLIT == "test"
Z = (X - X[TRAIN].mean(axis=0)) / X[TRAIN].std(axis=0)
SIGNAL = X[:, :2] + 0.3 * RNG.normal(size=(len(X), 2))
LABELS = {
    "number": SIGNAL[:, 0],
    "numbers": SIGNAL * [1, 1000],
    "two classes": np.where(SIGNAL[:, 0] > 0, "b", "a"),
    "classes": np.array(["a", "b", "c"])[np.digitize(SIGNAL[:, 0], [-0.3, 0.3])],
    "multilabel": (SIGNAL > 0).astype(int),
}
BOTH = pytest.mark.parametrize("name", ["linear", "forest"])


def fit(name, data, overrides=None, **options):
    options = {"trees": 10} | options if name == "forest" else options
    data = {"split": SPLIT} | data if isinstance(data, dict) else data
    return zoo.train(fusion={"name": name, **options}, data=data, overrides=overrides)


def predicted(run, **inputs):
    return zoo.load(run.folder).predict(inputs).scores


@pytest.mark.parametrize("task", LABELS)
def test_linear_predicts_as_scikit_learn(task, monkeypatch):
    monkeypatch.setattr("zoo_plugins.fusions.classical.linear._REWEIGHTINGS", 0)
    y, z = LABELS[task], Z * (100 / 4) ** 0.5
    found = predicted(fit("linear", {"x": X, "label": y}, penalty=30.0), x=X[TEST])

    def logistic(labels):
        return LogisticRegression(C=1 / 30).fit(z[TRAIN], labels[TRAIN]).predict_proba(z[TEST])

    if task.startswith("number"):
        expected = Ridge(30).fit(z[TRAIN], y[TRAIN]).predict(z[TEST]).reshape(found.shape)
        found, expected = found / y.std(axis=0), expected / y.std(axis=0)
    elif task == "multilabel":
        expected = np.stack([logistic(column)[:, 1] for column in y.T], axis=1)
    else:
        expected = logistic(y)
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("task", ["number", "classes", "multilabel"])
def test_forest_predicts_as_scikit_learn(task):
    y, settings = LABELS[task], {"min_samples_leaf": 3, "max_features": 2, "random_state": 0}
    found = predicted(fit("forest", {"x": X, "label": y}, leaf=3, share=0.5), x=X[TEST])
    if task == "classes":
        own = ensemble.ExtraTreesClassifier(10, **settings).fit(Z[TRAIN], y[TRAIN])
        expected = own.predict_proba(Z[TEST])
    else:
        own = ensemble.ExtraTreesRegressor(10, **settings).fit(Z[TRAIN], y[TRAIN])
        expected = own.predict(Z[TEST]).reshape(found.shape)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@given(st.integers(0, 1000), st.integers(1, 40))
def test_a_walk_agrees_with_scikit_learn_right_at_the_thresholds(seed, leaf):
    own = ensemble.ExtraTreesRegressor(2, min_samples_leaf=leaf, random_state=seed)
    own.fit(X[:50], SIGNAL[:50])
    trees, leaves = Trees(2), {}
    trees.plant([Tree.of(tree.tree_, np.arange(4), leaves) for tree in own.estimators_])
    edges = np.repeat(own.estimators_[0].tree_.threshold[:, None], 4, axis=1).astype(np.float32)
    rows = np.vstack([X, edges])
    np.testing.assert_allclose(trees(torch.from_numpy(rows)), own.predict(rows), atol=1e-6)
    assert trees.fits(4, 2)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=4))
def test_statistics_are_those_of_the_real_steps(lengths):
    steps = stream(lengths, 2)
    for row, values, length in zip(statistics(steps), steps.values.numpy(), lengths, strict=True):
        own = values[:length] if length else np.zeros((1, 2))
        expected = np.hstack([own.mean(0), own.std(0), own.min(0), own.max(0)])
        np.testing.assert_allclose(row, expected, atol=1e-9)


@given(st.lists(st.lists(st.sampled_from("abcd"), max_size=7).map(" ".join), max_size=8))
def test_ngrams_are_scikit_learns_tf_idf(texts):
    trained, new, words = ["a b", "A b!", *texts], ["z a b a b", "", *texts], Words(1)

    def encoded(texts):
        ids = [torch.tensor(own, dtype=torch.int64) for own in words.tokenise(texts)]
        values = torch.nn.utils.rnn.pad_sequence(ids, True, padding_value=7)[:, :, None]
        return words(Stream(values, torch.tensor(list(map(len, ids)))))

    ngrams = NGrams()
    ngrams.observe(encoded(trained[:1]))
    ngrams.observe(encoded(trained[1:]))
    ngrams.settle()
    found = ngrams(encoded(new)).times(torch.eye(len(ngrams.vocabulary))).numpy()
    own = TfidfVectorizer(token_pattern=r"\w", ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    expected = own.fit(trained).transform(new).toarray()
    assert found.shape == expected.shape
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-5)


@BOTH
@pytest.mark.parametrize("form", ["text", "tokens"])
def test_the_order_of_two_words_is_learned(name, form):
    order = RNG.permuted(np.tile([1, 2], (len(X), 1)), axis=1)
    text = np.array([" ".join(row) for row in np.array(["", "dog", "man"])[order]])
    words = Modality.from_texts(text) if form == "text" else Modality.from_tokens(order)
    columns = {"label": np.where(order[:, 0] == 1, "usual", "news").astype(object)}
    dataset = Dataset({"text": words}, columns, [LabelSet(("label",), None)], split=SPLIT)
    run = fit(name, dataset, {"data.duplicates": "keep"})
    assert run.metrics["test"]["accuracy"] == 1


@BOTH
def test_spread_over_time_and_absence_are_features_and_tasks_may_lack_labels(name):
    loud, absent = X[:, 0] > 0, X[:, 1] > 0
    sound = RNG.normal(size=(len(X), 20, 1)) * np.where(loud, 5, 1)[:, None, None]
    data = {"sound": sound, "pose": RNG.normal(size=(len(X), 3, 1)), "pose_lengths": 3 * ~absent}
    columns = {
        "loud": np.where(X[:, 2] > 0.6, "", np.where(loud, "yes", "no")).astype(object),
        "gone": np.where(X[:, 3] > 0.6, np.nan, 2.5 * absent + 0.1),
    }
    whole = zoo.load_data(data | {"label": loud})
    labels = [LabelSet(tuple(columns), None)]
    dataset = Dataset(whole.modalities, columns, labels, split=SPLIT)
    heads = {"loud": "classification", "gone": "regression"}
    run = fit(name, dataset, {"model.heads": heads})
    assert run.metrics["test"]["accuracy.loud"] > 0.95
    assert run.metrics["test"]["mae.gone"] < 0.4
    assert zoo.evaluate(run.folder, dataset) == pytest.approx(run.metrics["test"])


def test_a_skewed_target_is_learned_as_its_logarithm_only_if_validation_prefers_that():
    run = fit("linear", {"x": X, "label": np.exp(10 + 3 * X[:, 0])})
    assert run.provenance["selection"]["chosen"]["log"]
    assert run.metrics["test"]["mae"] < 0.01 * np.exp(10)
    skewed = np.exp(2 * X)
    run = fit("linear", {"x": skewed, "label": skewed[:, 0]})
    assert not run.provenance["selection"]["chosen"]["log"]


def test_wrong_labels_hardly_move_the_line():
    label = X[:, 0] + np.where(TRAIN & (np.arange(len(X)) % 7 == 0), 20, 0)
    label[1] = 1e9
    assert fit("linear", {"x": X, "label": label}).metrics["test"]["mae"] < 0.1


@BOTH
def test_a_wide_useless_modality_does_not_drown_a_narrow_one(name):
    data = {"x": X[:, :1], "noise": RNG.normal(size=(len(X), 500)), "label": X[:, 0] > 0}
    assert fit(name, data).metrics["test"]["accuracy"] > 0.9


@BOTH
def test_rare_classes_get_the_decision_rule_and_unseen_ones_no_chance(name):
    label = np.where(X[:, 0] > 0.75, "rare", "usual").astype(object)
    label[3] = "unseen"
    run = fit(name, {"x": X, "label": label})
    loaded = zoo.load(run.folder)
    assert loaded.target.decision == run.provenance["selection"]["decision"] > 0
    assert loaded.predict({"x": X}).scores[:, loaded.target.classes.index("unseen")].max() < 1e-4


@BOTH
def test_features_that_say_nothing_give_a_constant(name):
    data = {"x": 0 * X, "text": np.array([f"w{k}" for k in range(len(X))]), "label": X[:, 0]}
    run = fit(name, data, {"data.duplicates": "keep"})
    assert np.ptp(predicted(run, x=X, text=data["text"])) == 0


def test_a_large_fit_keeps_to_its_limits(monkeypatch):
    monkeypatch.setattr(base, "MAX_VALUES", 5 * 60)
    monkeypatch.setattr(forest, "MAX_LEAVES", 8)
    monkeypatch.setattr(forest, "MAX_BYTES", 2000)
    with pytest.warns(ZooWarning, match="sample of 6. of the 90 training rows"):
        run = fit("forest", {"x": X, "label": SIGNAL[:, 0]}, trees=60, leaf=1)
    trees = run.model.fusion.each[0].trees
    assert len(trees.roots) == run.history[0]["chosen"]["trees"] == 20
    assert len(trees.columns) == 20 * 7


DAMAGE = [
    ("children_of", torch.zeros_like),
    ("children_of", lambda own: own - 10**6),
    ("columns", lambda own: own + 99),
    ("roots", lambda own: own.repeat(1000)),
    ("roots", lambda own: own[:0]),
    ("thresholds", lambda own: own[:1]),
    ("leaves", lambda own: own.repeat(1, 3)),
]


def test_trees_that_do_not_hold_together_are_refused():
    run = fit("forest", {"x": X, "label": SIGNAL[:, 0]}, leaf=10, share=0.5)
    for name, damage in DAMAGE:
        model = zoo.load(run.folder)
        trees = model.fusion.each[0].trees
        trees.store(**{name: damage(getattr(trees, name))})
        zoo.save(model, "bad.safetensors", force=True)
        with pytest.raises(ZooError, match="damaged"):
            zoo.load("bad.safetensors")


def test_a_forest_is_explained_like_any_model():
    data = {"x": X[:, :1], "text": np.resize(["so so", "quite so"], len(X))}
    data |= {"label": X[:, 0] + 0.1 * X[:, 1], "split": SPLIT}
    results = zoo.explain(fit("forest", data, leaf=3, share=1).folder, data).results
    scores = {tuple(own["modalities"]): own["swapped"] for own in results["subsets"]}
    assert 3 * scores["x",] < scores["text",]
