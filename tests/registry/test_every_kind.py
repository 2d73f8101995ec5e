"""Each built-in kind, with its default candidates: in MLflow, and from a notebook."""

from types import SimpleNamespace
from unittest.mock import patch

import pandas as pd
import pytest

from forewarn.commands.score import score, score_machine
from forewarn.config.kinds import BUILT_IN
from forewarn.data import limits
from forewarn.models.forecasting import lstm
from forewarn.notebook import fit, open_plant
from forewarn.simulate.cylinders import cylinders
from forewarn.simulate.embosser import embosser
from forewarn.stores import bundle_of, open_snapshot, registry_of
from forewarn_edge.kinds import load_bundle
from plants import assert_mlflow_scores_alike, make_plant, night, simulated

RUNNING = {"running_when": {"sensor": "motor_current", "above": 20}}
EXAMPLES = {
    "blow_off": (lambda: simulated(5), {}, RUNNING),
    "fault_codes": (
        lambda: embosser(hours=3, counts={2509: 14}),
        {"column": "alarm", "codes": [2509]},
        {"every": "1s", "source": {"layout": "long"}},
    ),
    "cycle_leak": (
        lambda: cylinders(1, 12, states={"normal": (0, 0), "worn": (35, 0)}),
        {"flow": "flow", "label": "leak", "cycle": "cycle"},
        {"every": "10ms"},
    ),
    "anomaly": (lambda: simulated(5), {}, RUNNING),
}
"""For each kind: a table, the detector's keys, and the machine's."""
LSTM_STEPS = 20
WITH_LOSSES = {"aldnet", "trees", "lstm", "blend", "sae_svm"}


@pytest.fixture(scope="module", params=BUILT_IN)
def trained(request, tmp_path_factory):
    make_table, keys, machine = EXAMPLES[request.param]
    folder, table, detector = tmp_path_factory.mktemp("plant"), make_table(), {"kind": request.param, **keys}
    table.to_parquet(folder / "data.parquet")
    source = {"url": "data.parquet", **machine.get("source", {})}
    plant = make_plant(folder, {"m": machine | {"source": source, "detectors": {"d": detector}}})
    with patch.object(lstm, "STEPS", LSTM_STEPS):
        summary = night(plant)
    ((model, result),) = summary["models"].items()
    versions = open_plant(folder).versions(model)
    return SimpleNamespace(**locals())


def test_every_default_candidate_scores_through_mlflow_as_forewarn_does(trained):
    assert set(trained.versions["candidate"]) == set(trained.plant.config.model(trained.model).detector.candidates)
    for number in trained.versions.index:
        assert_mlflow_scores_alike(trained.plant, trained.model, str(number))


def test_a_history_that_is_scored_in_pieces_gets_the_scores_of_one_read_whole(trained, monkeypatch):
    def tables():
        yield score(trained.plant, trained.model, "challenger", explain=True).to_pandas()
        if trained.detector["kind"] in ("blow_off", "fault_codes"):
            yield score_machine(trained.plant, "m", "challenger").to_pandas()

    whole, snapshot = list(tables()), open_snapshot(trained.plant)
    cells = snapshot.contents("m").rows * (len(snapshot.columns("m")) + limits.ROW_CELLS)
    monkeypatch.setattr(limits, "PIECE_CELLS", cells // 7)
    for in_pieces, expected in zip(tables(), whole, strict=True):
        pd.testing.assert_frame_equal(in_pieces, expected)
    middle = whole[0]["timestamp"].iloc[len(whole[0]) // 2]
    later = score(trained.plant, trained.model, "challenger", since=middle.value).to_pandas()
    pd.testing.assert_frame_equal(later, whole[0][len(whole[0]) // 2 :][later.columns].reset_index(drop=True))


def test_a_bundle_knows_the_range_of_each_sensor_that_its_model_reads(trained):
    bundle = load_bundle(bundle_of(trained.plant, trained.model, trained.result["challenger"]))
    assert set(bundle.sensors) - {"cycle"} <= set(bundle.metadata.training_ranges)


def test_each_version_shows_its_decision_data_set_losses_and_test_period(trained):
    registry, result = registry_of(trained.plant), trained.result
    last_day = f"{trained.table['timestamp'].max().ceil(trained.plant.config.machine('m').every):%Y-%m-%d}"
    for number, row in trained.versions.iterrows():
        version = registry.version(trained.model, number)
        run = registry.client.get_run(version.run_id)
        if number == result["challenger"]:
            assert (row["decision"], row["reason"]) == (result["decision"], result["reason"])
        else:
            assert row["decision"] == "not_chosen"
        assert version.description.lower().startswith(f"**{row['decision'].replace('_', ' ')}")
        assert f'"models:/{trained.model}/{number}"' in version.description
        assert (run.info.run_name, run.data.tags["decision"]) == (
            f"{last_day} {row['candidate']} v{number}",
            row["decision"],
        )
        assert [(each.dataset.name, each.dataset.digest) for each in run.inputs.dataset_inputs] == [
            ("m", trained.summary["snapshot"])
        ]
        first, last = map(pd.Timestamp, row["test_period"].removesuffix(" (UTC)").split(" to "))
        assert (
            trained.table["timestamp"].dt.tz_localize(None).min().floor("min")
            <= first
            <= last
            <= pd.Timestamp(row["newest_row"]).tz_localize(None)
        )
        if row["candidate"] in WITH_LOSSES:
            assert {len(curve) > 1 for curve in registry.losses(trained.model, number).values()} == {True}
    assert not [name for name in trained.versions if name.startswith("loss")]


def test_a_fit_without_a_plant_gives_the_nights_decision_metrics_and_scores(trained):
    with patch.object(lstm, "STEPS", LSTM_STEPS):
        fitted = fit(trained.table, trained.detector, **trained.machine)
    assert (fitted.decision, fitted.reason) == (trained.result["decision"], trained.result["reason"])
    pd.testing.assert_frame_equal(
        fitted.metrics, trained.versions.set_index("candidate")[fitted.metrics.columns], check_dtype=False
    )
    at_plant = open_plant(trained.folder).scores(trained.model, "challenger")
    pd.testing.assert_frame_equal(fitted.score(trained.table), at_plant)
