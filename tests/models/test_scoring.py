"""What is judged at night is what runs at the machine."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from forewarn.export.onnx_builder import Graph
from forewarn.features.selection import select_sensors
from forewarn.features.windows import window_features
from forewarn.models.forecasting import lstm
from forewarn.models.forecasting.attention_lstm import AttentionLSTM
from forewarn.models.forecasting.boosting import FEATURES, fit_boosters
from forewarn.models.forecasting.calibration import to_ensemble_scale
from forewarn.models.forecasting.sequence_dataset import SequenceDataset, fit_quantile_transform
from forewarn.models.forecasting.trees import trees
from forewarn_edge.agent.engine import ScoringEngine
from forewarn_edge.agent.updates import Model, Release
from forewarn_edge.features import SequenceFeatures, WindowFeatures
from forewarn_edge.forecasting.attribution import top_sensors
from forewarn_edge.manifest import ReleasedModel
from forewarn_edge.runtime import Runtime
from plants import plain_rows, simulated, trainer_for

CANDIDATES = ["threshold", "aldnet", "trees", "aldnet_windows", "lstm", "lstm_paper", "blend"]


@pytest.fixture(scope="module")
def trained():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lstm, "STEPS", 60)
        patch.setattr(lstm, "PAPER_EPOCHS", 1)
        trainer = trainer_for(simulated(10), candidates=CANDIDATES[:-1])
        found = {each.name: each for each in trainer.train_all()}
        return trainer, found | {"blend": trainer.exporter.blend_of("blend", [found["trees"], found["lstm"]])}


@pytest.fixture(scope="module")
def ragged(trained):
    """Rows with holes, gaps and missing readings."""
    rows, random = trained[0].labelled.rows[:1500], np.random.default_rng(0)
    kept = (random.random(1500) > 0.03) & (np.arange(1500) % 600 > 14)
    sensors = {
        name: np.where(random.random(1500) < 0.02, np.nan, values)[kept] for name, values in rows.sensors.items()
    }
    return replace(rows, steps=rows.steps[kept], sensors=sensors)


@pytest.mark.parametrize("name", CANDIDATES)
@settings(max_examples=12)
@given(row=st.integers(0, 1400))
def test_a_row_scores_the_same_in_bulk_and_alone_whatever_comes_after(trained, ragged, name, row):
    bundle = trained[1][name].bundle
    bulk = bundle.score(ragged)
    first = ragged.position(ragged.steps[row] - bundle.context)
    alone = bundle.score(ragged[first : row + 1], slice(-1, None))
    np.testing.assert_allclose(
        [alone.probability[0], alone.uncertainty[0]], [bulk.probability[row], bulk.uncertainty[row]], atol=2e-5
    )
    assert alone.warning[0] == bulk.warning[row]
    future = {sensor: np.append(values[: row + 1], 3 * values[row + 1 :]) for sensor, values in ragged.sensors.items()}
    np.testing.assert_array_equal(
        bundle.score(replace(ragged, sensors=future)).probability[: row + 1], bulk.probability[: row + 1]
    )


@pytest.mark.parametrize("name", CANDIDATES)
def test_no_window_reaches_across_a_gap(trained, ragged, name):
    bundle, gap = trained[1][name].bundle, np.unique(ragged.stretch_start)[1]
    np.testing.assert_allclose(
        bundle.score(ragged[gap:]).probability, bundle.score(ragged).probability[gap:], atol=2e-5
    )


@pytest.mark.parametrize("name", [name for name in CANDIDATES if name not in ("threshold", "lstm_paper")])
def test_each_candidate_learns_and_is_calibrated_and_less_sure_where_it_errs(trained, name):
    trainer, each = trained[0], trained[1][name]
    y, scores = trainer.test.y[trainer.test.scored_mask], each.scores
    probability, uncertainty = (
        scores.probability[trainer.test.scored_mask],
        scores.uncertainty[trainer.test.scored_mask],
    )
    assert each.metrics.auroc > 0.9
    assert probability.mean() == pytest.approx(y.mean(), rel=0.3)
    wrong = (probability > 0.5) != y
    assert uncertainty[wrong].mean() > 2 * uncertainty[~wrong].mean()


def test_the_test_rows_reach_no_model(trained):
    trainer, table = trained[0], simulated(10).copy()
    others = table.columns.difference(["timestamp", "BOV", "IGV", "motor_current"])
    table.loc[trainer.split.test.start :, others] *= 5
    changed, original = trainer_for(table, candidates=CANDIDATES), trained[1]["trees"]
    again = changed.exporter.result_of("trees", trees(changed.training))
    np.testing.assert_array_equal(*(each.bundle.score(trainer.labelled.rows).probability for each in (again, original)))


@pytest.mark.parametrize("name", CANDIDATES)
def test_the_first_top_sensor_is_the_sensor_whose_readings_matter_most(trained, name):
    trainer, each = trained[0], trained[1][name]
    rows, bundle = (
        trainer.labelled.rows[: trainer.split.test.start + np.nanargmax(each.scores.probability) + 1][-800:],
        each.bundle,
    )

    def without(sensor):
        still = replace(
            rows, sensors={**rows.sensors, sensor: np.full(len(rows), bundle.metadata.typical[sensor], "f")}
        )
        return bundle.score(still, slice(-1, None)).probability[0]

    assert without(top_sensors(bundle, rows, len(rows) - 1)[0]) == pytest.approx(
        min(map(without, bundle.metadata.inputs.sensors)), abs=1e-5
    )


@pytest.mark.parametrize("name", ["threshold", "aldnet", "trees", "blend"])
def test_the_agent_scores_one_reading_at_a_time_as_the_plant_does_in_bulk(trained, ragged, name):
    bundle, engine, events = trained[1][name].bundle, ScoringEngine(allowance=0, live=False, scores=True), []
    engine.switch(Release(1, [Model("m", ReleasedModel.of(bundle.onnx, 1, "c1"), bundle)]))
    for row, step in enumerate(ragged.steps.tolist()):
        engine.offer(
            "c1", {"timestamp": step * 60, **{name: float(values[row]) for name, values in ragged.sensors.items()}}
        )
        events += engine.events(final=row == len(ragged) - 1)
    bulk = bundle.score(ragged)
    scored_mask, scores = ~np.isnan(bulk.probability), [event for event in events if event["type"] == "score"]
    np.testing.assert_allclose([each["probability"] for each in scores], bulk.probability[scored_mask], atol=2e-5)
    assert [each["warning"] for each in scores] == bulk.warning[scored_mask].tolist()
    assert bulk.warning.any() or name == "threshold"


def test_a_warning_names_the_sensors_behind_it(trained):
    trainer, each = trained[0], trained[1]["trees"]
    starts = trainer.split.test.start + np.flatnonzero(np.diff(each.scores.warning.astype(int), prepend=0) > 0)
    named = [set(top_sensors(each.bundle, trainer.labelled.rows, row)) for row in starts]
    assert np.mean([bool(names & {"IGV", "BOV", "system_pressure", "air_demand"}) for names in named]) > 0.9


@pytest.mark.parametrize("shape", [replace(lstm.SMALL, dropout=0), replace(lstm.PAPER, dropout=0)])
def test_the_exported_lstm_is_the_trained_one(shape):
    torch.manual_seed(0)
    net, blocks, graph = AttentionLSTM(6, 10, shape).eval(), 3 * torch.randn(3, 199, 6), Graph(["blocks", 199, 6])
    onnx = graph.export({"passes": (net.to_onnx(graph, passes=1), ["rows", 1, 10])})
    expected = net(blocks).sigmoid().detach().numpy().reshape(-1, 1, 10)
    np.testing.assert_allclose(Runtime(onnx)(blocks.numpy())["passes"], expected, atol=1e-5)


def test_window_features_are_what_their_names_say():
    rows = plain_rows(range(8), p=[1, 2, 4, 4, 3, 3, 3, 3])
    terms = [("value", 1), ("change", 4), ("mean", 4), ("roughness", 4), ("since rise", 8), ("since fall", 8)]
    assert WindowFeatures(sensors=["p"], terms=terms).matrix(rows, np.array([5]))[0].tolist() == [3, 1, 3.5, 0.75, 3, 1]


@given(seed=st.integers(0, 999), horizon=st.integers(1, 20), holes=st.sampled_from([0, 0.004]))
def test_one_row_alone_has_the_bits_that_it_has_in_bulk(seed, horizon, holes):
    random = np.random.default_rng(seed)
    values = np.where(random.random((3, 300)) < 0.03, np.nan, random.normal(size=(3, 300)).round(1))
    values[1, 100:130], values[2, 50:] = np.nan, 7
    steps = np.cumsum(1 + (random.random(300) < holes) * random.integers(1, 20, 300))
    rows, features = plain_rows(steps, **dict(zip("abc", values, strict=True))), window_features([*"abc"], horizon)
    bulk = features.matrix(rows, np.arange(300))
    for row in range(0, 300, 23):
        np.testing.assert_array_equal(features.matrix(rows, np.array([row]))[0], bulk[row])


@given(seed=st.integers(0, 999), repeats=st.sampled_from([1, 3, 50]))
def test_a_ranked_feature_is_its_place_among_the_quantiles_or_zero_if_missing(seed, repeats):
    random = np.random.default_rng(seed)
    values = np.where(random.random((30, 60)) < 0.1, np.nan, random.normal(size=(30, 60))).repeat(repeats, axis=1)
    rows = plain_rows(range(values.shape[1]), **{f"s{number}": line for number, line in enumerate(values)})
    features, at = WindowFeatures(sensors=list(rows.sensors), terms=[("value", 1)]), np.arange(len(rows))
    inputs = SequenceFeatures(features=features, quantiles=[[-1, 0, 2]] * 30, window=4)
    expected = np.nan_to_num(np.interp(features.matrix(rows, at), [-1, 0, 2], [-1, 0, 1]))
    np.testing.assert_allclose(inputs.ranks(rows, np.append(at, -1)), [*expected, np.zeros(30)], atol=1e-6)


def test_an_lstm_is_shown_the_ordinary_blocks_that_look_like_a_run_up_more_often(trained):
    training, inputs = trained[0].training, trained[1]["lstm"].bundle.metadata.inputs
    whole, random = SequenceDataset(training, inputs, torch.device("cpu")), np.random.default_rng(0)
    dataset = whole.for_fold(training.folds[-1])
    run_up, drawn, evenly = (
        dataset.batch(starts)[0].mean((0, 1))
        for starts in (dataset.draw(2000, 0, random), dataset.draw(0, 2000, random), whole.draw(0, 2000, random))
    )
    assert (drawn - run_up).norm() < 0.9 * (evenly - run_up).norm()


def test_an_lstm_can_learn_from_one_feature(trained):
    training = replace(trained[0].training, sensors=["IGV"])
    inputs = fit_quantile_transform(WindowFeatures(sensors=["IGV"], terms=[("value", 1)]), training, 32)
    dataset = SequenceDataset(training, inputs, torch.device("cpu")).for_fold(training.folds[0])
    assert dataset.batch(dataset.draw(1, 4, np.random.default_rng(0)))[0].shape == (5, 63, 1)


def test_the_filter_says_which_sensors_it_dropped_and_why():
    noise = np.random.default_rng(0).normal(size=(2, 500))
    rows = plain_rows(
        range(500),
        a=noise[0],
        twin=-2 * noise[0],
        kept_twin=noise[0],
        b=noise[1],
        flat=[7] * 500,
        hours=range(500),
        gone=[np.nan] * 500,
    )
    selection = select_sensors(rows, np.arange(500), 0.95, keep=["a", "kept_twin"])
    assert selection.kept == ["a", "kept_twin", "b"]
    assert [reason.split()[:2] for reason in selection.dropped.values()] == [
        ["is", "constant"],
        ["only", "ever"],
        ["has", "a"],
        ["follows", "a"],
    ]


@given(st.integers(0, 999), st.floats(0, 3))
def test_on_the_ensembles_scale_a_members_scores_pass_a_threshold_as_often_as_the_ensembles(seed, disagreement):
    random = np.random.default_rng(seed)
    logits = random.normal(-4, 1, (20_000, 1)) + disagreement * random.normal(size=(20_000, 4))
    members, ensemble = expit(logits), expit(logits.mean(axis=1))
    moved = to_ensemble_scale(members[:, 0], members, ensemble)
    assert np.all(np.diff(moved[np.argsort(members[:, 0])]) >= 0)
    assert np.mean(moved > np.quantile(ensemble, 0.98)) == pytest.approx(0.02, rel=0.25)


def test_the_exported_trees_are_the_trained_ones_where_readings_are_missing_too():
    random = np.random.default_rng(0)
    X = np.where(random.random((2000, 50)) < 0.1, np.nan, random.normal(size=(2000, 50))).astype(np.float32)
    y = np.isnan(X[:, 49]) & (X[:, 1] > 0)
    (model,), graph = fit_boosters(X, y, np.ones(2000), [np.ones(2000, bool)], seed=0), Graph(["rows", 50])
    exported = Runtime(graph.export({"scores": (model.to_onnx(graph), ["rows", 1])}))
    np.testing.assert_allclose(exported(X)["scores"][:, 0], model.predict(X), atol=1e-6)
    assert len(model.columns) == FEATURES and np.array_equal(model.predict(X) > 0.5, y)


def test_no_member_of_trees_picks_its_features_on_rows_that_it_will_score():
    X = np.random.default_rng(0).normal(size=(2000, 400)).astype(np.float32)
    is_early = np.arange(2000) < 1000
    y = np.where(is_early, X[:, 7], X[:, 300]) > 1
    early, late = fit_boosters(X, y, np.ones(2000), [is_early, ~is_early], seed=0)
    assert ({7, 300} & set(early.columns), {7, 300} & set(late.columns)) == ({7}, {300})


def test_trees_rank_the_rows_before_a_deep_blow_off_between_the_labelled_ones_and_plain_running(trained):
    test, probability = trained[0].unseen, trained[1]["trees"].unseen_probability
    is_near = test.steps_to_onset(test.rows.steps) <= test.horizon
    kinds = is_near & (test.y == 1), is_near & (test.y == 0), ~is_near
    labelled, deep, plain = (np.median(probability[test.outside_event & kind]) for kind in kinds)
    assert labelled > deep > 20 * plain


def test_no_lstm_member_is_shown_a_label_that_its_fold_excludes(trained):
    training = trained[0].training
    inputs = trained[1]["lstm"].bundle.metadata.inputs
    for fold in training.folds:
        labelled = training.labelled
        flipped = np.where(fold.may_learn(np.arange(len(labelled.y))), 0, 1).astype(np.float32)
        only_excluded = replace(training, labelled=replace(labelled, label=lambda _, y=flipped: y))
        dataset = SequenceDataset(only_excluded, inputs, torch.device("cpu"))
        for each, shown in [(dataset, True), (dataset.for_fold(fold), False)]:
            _, targets, counted = each.batch(dataset.chunks)
            assert bool((targets[..., -1] * counted).any()) is shown
