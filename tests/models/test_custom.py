"""A user's own candidates."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.ensemble import RandomForestClassifier

from forecasts import filter_machine, filter_plant
from forewarn.commands.reproduce import reproduce
from forewarn.commands.score import score
from forewarn.config import load_config
from forewarn.config.candidates import CandidateError, CustomCandidate
from forewarn.detectors.forecasting.config import BlowOff
from forewarn.errors import ForewarnError
from forewarn.export.onnx_builder import Graph
from forewarn.models import torch_classifier
from forewarn.models.custom import fit_custom, try_custom
from forewarn.stores import channel_of, history_of
from forewarn_edge.agent.engine import ScoringEngine
from forewarn_edge.agent.updates import Model, Release, load_verified
from forewarn_edge.runtime import Runtime
from plants import forewarn, night

PAGE = (Path(__file__).parents[2] / "docs/candidates.md").read_text()
FOREST = {"name": "forest", "estimator": "sklearn.ensemble.RandomForestClassifier"}
UNCONVERTIBLE = {"name": "odd", "estimator": "sklearn.semi_supervised.LabelSpreading"}
MODEL = "m.a.7"


def blobs(classes):
    random = np.random.default_rng(0)
    y = np.arange(400) % (classes + 1) % classes
    X = (100 + random.normal(size=(400, 6)) + 3 * np.eye(6)[y]).astype(np.float32)
    X[random.random(X.shape) < 0.02] = np.nan
    return X, y


def probabilities(converted, X):
    graph = Graph(["rows", X.shape[1]])
    return Runtime(graph.export({"p": (converted.to_onnx(graph, graph.inputs), ["rows", converted.classes])}))(X)["p"]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "keys",
    [
        {"estimator": "sklearn.linear_model.LogisticRegression", "sampler": "imblearn.over_sampling.SMOTE"},
        {"estimator": "sklearn.ensemble.HistGradientBoostingClassifier", "params": {"max_iter": 10}},
        {"estimator": "sklearn.neighbors.KNeighborsClassifier"},
        {"estimator": "sklearn.svm.SVC"},
        {"estimator": "sklearn.svm:LinearSVC"},
        {"estimator": "sklearn.linear_model.RidgeClassifier"},
        {"estimator": "xgboost.XGBClassifier", "params": {"n_estimators": 10}},
    ],
    ids=lambda keys: keys["estimator"],
)
def test_an_estimator_learns_and_converts_despite_missing_readings(keys, classes):
    X, y = blobs(classes)
    found = probabilities(fit_custom(CustomCandidate(name="own", **keys), X, y, seed=0), X)
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-5)
    assert np.mean(found.argmax(axis=1) == y) > 0.9


def test_the_graph_gives_the_estimators_own_scores():
    X, y = blobs(2)
    converted = fit_custom(CustomCandidate(**FOREST), X, y, seed=3)
    filled = converted.standardiser.transform(X)
    expected = RandomForestClassifier(random_state=3).fit(filled, y).predict_proba(filled)
    np.testing.assert_allclose(probabilities(converted, X), expected, atol=1e-5)


def test_a_graph_that_gives_other_scores_is_refused(monkeypatch):
    monkeypatch.setattr(RandomForestClassifier, "predict_proba", lambda self, X: np.full((len(X), 2), 0.5))
    with pytest.raises(CandidateError, match=r"cannot be exported to ONNX: .* scores differ from its own"):
        try_custom(CustomCandidate(**FOREST), features=4, classes=2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"estimator": "no_such_package.Forest"}, "cannot be imported: ModuleNotFoundError"),
        ({"sampler": "imblearn.over_sampling.SMOTH"}, "cannot be imported: AttributeError"),
        ({"params": {"depth": 3}}, "cannot be fitted: .*'depth'"),
        ({"estimator": "sklearn.linear_model.Ridge"}, "not a classifier"),
        (UNCONVERTIBLE, "cannot be exported to ONNX: .*LabelSpreading"),
    ],
)
def test_a_candidate_that_cannot_be_used_says_why(keys, message):
    with pytest.raises(CandidateError, match=message):
        try_custom(CustomCandidate(**FOREST | keys), features=4, classes=2)


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        (["tress"], "Did you mean `trees`"),
        ([FOREST, FOREST], "two candidates are called `forest`"),
        ([FOREST | {"name": "trees"}], "name of a built-in"),
        ([FOREST | {"name": "it's"}], "cannot name a candidate"),
        ([FOREST | {"estimator": "forest"}], "not a dotted path"),
        ([FOREST | {"parms": {}}], "Did you mean `params`"),
        (["threshold", FOREST, "blend"], "needs two other"),
    ],
)
def test_a_wrong_list_of_candidates_is_refused(candidates, message):
    with pytest.raises(ValidationError, match=message):
        BlowOff(kind="blow_off", candidates=candidates)


def test_the_examples_in_the_manual_work(tmp_path, monkeypatch):
    (tmp_path / "my_models.py").write_text("\n".join(re.findall("```python\n(.*?)```", PAGE, re.DOTALL)))
    (tmp_path / "forewarn.yaml").write_text(re.findall("```yaml\n(.*?)```", PAGE, re.DOTALL)[0])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(torch_classifier, "STEPS", 100)
    (model,) = load_config(tmp_path / "forewarn.yaml").models.values()
    assert len(model.detector.custom_candidates) == 4
    for candidate, classes in zip(model.detector.custom_candidates, (2, 3, 2, 3), strict=True):
        X, y = blobs(classes)
        assert np.mean(probabilities(fit_custom(candidate, X, y, seed=0), X).argmax(axis=1) == y) > 0.9


@pytest.fixture(scope="module")
def forest_night(tmp_path_factory):
    readings, alarms = filter_machine(3000, events=25)
    readings.loc[::37, "air"] = np.nan
    plant = filter_plant(tmp_path_factory.mktemp("forest"), readings, alarms, candidates=[UNCONVERTIBLE, FOREST])
    return plant, readings, night(plant)


def test_a_forest_goes_through_a_night_to_a_warning_on_a_device_with_the_same_scores(forest_night):
    plant, readings, summary = forest_night
    assert summary["models"][MODEL]["decision"] == "promoted"
    released = channel_of(plant).latest().models[MODEL]
    bundle = load_verified(MODEL, released.check((plant.releases / released.path).read_bytes()))
    engine, events = ScoringEngine(allowance=0, live=False, scores=True), []
    engine.switch(Release(1, [Model(MODEL, released, bundle)]))
    for record in json.loads(readings[:400].to_json(orient="records", date_format="iso")):
        engine.offer("m", record)
        events += engine.events()
    at_machine, at_plant = [event for event in events if event["type"] == "score"], score(plant, MODEL).to_pandas()
    assert len(at_machine) >= 399 and bundle.metadata.candidate == "forest"
    for column in ("probability", "uncertainty", "warning"):
        np.testing.assert_allclose(
            [float(each[column]) for each in at_machine], at_plant[column][: len(at_machine)], atol=1e-6
        )
    assert any(event["type"] == "warning" and event["sensors"][0] == "dp" for event in events)


def test_a_candidate_that_cannot_be_exported_is_an_alert_at_night_and_is_refused_by_check(forest_night):
    plant = forest_night[0]
    assert "`odd` cannot be exported to ONNX" in history_of(plant, MODEL).last_night.alerts[0]
    assert "`odd` cannot be exported to ONNX" in forewarn("check", cwd=plant.root, status=1).stderr


def test_reproduce_imports_nothing_that_todays_config_does_not_name(forest_night):
    plant = forest_night[0]
    config = plant.config.model_dump(mode="json", by_alias=True, exclude_unset=True)
    config["machines"]["m"]["detectors"]["a"]["candidates"] = [FOREST]
    today = type(plant)(plant.root, type(plant.config).model_validate(config))
    with pytest.raises(ForewarnError, match=r"names `sklearn\.semi_supervised\.LabelSpreading`, and today's config"):
        reproduce(today, MODEL, 1)
    assert reproduce(plant, MODEL, 1).matches
