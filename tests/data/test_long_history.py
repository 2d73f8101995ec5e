"""A history that is too long for memory is read in part. The limits are lowered here, so that 60 days are too long."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forewarn.commands.check import describe
from forewarn.commands.export import export, export_parts
from forewarn.data import limits
from forewarn.data.machine_data import load_machine_data, load_thinned, load_training_period
from forewarn.data.output import write
from forewarn.data.store import partitions
from forewarn.data.store.history_sample import RowCounts, choose_sample, is_within
from forewarn.data.store.partitions import Partition, PartitionIndex
from forewarn.data.store.snapshot import Snapshot
from forewarn.data.store.spans import union
from forewarn.detectors.protocol import kind_of
from forewarn.stores import open_snapshot
from logger import DAY, readings
from plants import MINUTE, intake, make_plant

DAYS, ROOM = 60, 24 * DAY
EVENTS = [2 * DAY + 3, 9 * DAY + 700, 31 * DAY - 5]
"""Rows, in the history's older half. Two are close to midnight, where partitions meet."""


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("long"), readings(0, DAYS).drop(columns="unit")
    table["alarm"] = table["BOV"] = 7 * table.index.isin(EVENTS)
    table.to_parquet(folder / "wide.parquet")
    changes = table.melt("timestamp", ["p", "q"], "name")
    once = pd.DataFrame({"timestamp": table["timestamp"][:1], "name": "set_once", "value": 3.0})
    pd.concat([once, changes]).sort_values("timestamp", kind="stable").to_parquet(folder / "long.parquet")
    faults = pd.DataFrame({"start": table["timestamp"][EVENTS], "end": None, "kind": "fault"})
    faults.to_csv(folder / "log.csv", index=False)
    detectors = {
        "jam": {"kind": "fault_codes", "column": "alarm", "codes": [7]},
        "leak": {"kind": "blow_off", "rule": "any_open"},
    }
    machines = {
        "wide": {"source": {"url": "wide.parquet"}, "detectors": detectors},
        "long": {
            "source": {"url": "long.parquet", "layout": "long"},
            "maintenance": {"url": "log.csv"},
            "detectors": {"trip": {"kind": "fault_codes", "codes": ["fault"]}},
        },
    }
    plant = make_plant(folder, machines)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(partitions, "MONTH_ROWS", 0)  # a partition for each day, as at a row a second
        assert not intake(plant).failures
    return plant


@pytest.fixture
def little_room(monkeypatch):
    for limit in ("TRAINING_CELLS", "THINNED_CELLS"):
        monkeypatch.setattr(limits, limit, ROOM * (3 + limits.ROW_CELLS))


def assert_part_of_the_whole(data, snapshot):
    whole = load_machine_data(snapshot, data.name, data.machine).rows
    at = whole.steps.searchsorted(data.rows.steps)
    assert (np.diff(at) > 0).all() and at[-1] == len(whole) - 1
    assert list(data.rows.sensors) == list(whole.sensors)
    for name, values in data.rows.sensors.items():
        np.testing.assert_array_equal(values, whole.sensors[name][at])
    return at


def test_a_history_that_fits_is_read_whole(plant):
    data = load_training_period(open_snapshot(plant), plant.config.model("wide.leak"))
    assert len(data.rows) == DAYS * DAY and data.sample is None


@pytest.mark.parametrize("name", ["wide.jam.7", "wide.leak", "long.trip.fault"])
def test_a_long_history_keeps_its_newest_rows_and_every_old_event_with_its_run_up(plant, little_room, name):
    trainer = kind_of(plant.config.model(name), snapshot := open_snapshot(plant)).trainer()
    data = trainer.machine_data
    at = assert_part_of_the_whole(data, snapshot)
    assert ROOM - DAY <= len(at) <= ROOM + 1
    assert np.isin(np.arange(DAYS * DAY - ROOM // 2, DAYS * DAY), at).all()
    assert np.isin(np.add.outer(EVENTS, np.arange(-1000, 1000)), at).all()
    assert len(trainer.labelled.events) == len(EVENTS)
    assert data.weights(data.rows.steps).sum() == pytest.approx(DAYS * DAY, rel=0.001)


def test_any_kind_keeps_the_faults_of_the_maintenance_log(plant, little_room):
    data = load_training_period(snapshot := open_snapshot(plant), plant.config.model("long.trip.fault"))
    assert is_within(snapshot.oldest("long") // MINUTE + np.array(EVENTS), data.sample.whole).all()


def test_a_model_that_learns_only_from_an_old_period_gets_all_of_it_that_fits(plant, little_room):
    start = (snapshot := open_snapshot(plant)).oldest("wide")
    week = start + DAY * MINUTE, start + 8 * DAY * MINUTE - 1
    data = load_training_period(snapshot, plant.config.model("wide.leak"), periods=[week])
    assert assert_part_of_the_whole(data, snapshot)[: 7 * DAY].tolist() == list(range(DAY, 8 * DAY))


def test_check_counts_every_row_and_says_when_it_reads_fewer(plant, little_room):
    title = next(describe(plant, open_snapshot(plant), "wide")).title
    assert title.startswith("wide: 86,400 rows, from 2026-03-01 00:00") and "1 row in 3" in title


def test_probabilities_are_calibrated_to_the_whole_history_and_not_to_its_sample(plant, little_room):
    trainer = kind_of(plant.config.model("wide.jam.7"), open_snapshot(plant)).trainer()
    validation, guess = trainer.exporter.validation, 0.01
    rows = trainer.machine_data.weights(validation.rows.steps).sum()
    assert rows > 2 * len(validation.rows)
    calibrated = trainer.exporter._calibration(np.full(len(validation.rows), guess))(np.array([guess]))
    assert calibrated[0] == pytest.approx(np.nansum(validation.y) / rows, rel=0.1)


@pytest.mark.parametrize("name", ["wide", "long"])
def test_too_many_rows_for_drift_are_thinned_evenly(plant, little_room, name):
    data = load_thinned(snapshot := open_snapshot(plant), name, plant.config.machine(name))
    assert set(np.diff(assert_part_of_the_whole(data, snapshot))) == {3}


@pytest.mark.parametrize("name", ["wide", "long"])
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_an_export_in_pieces_is_the_same_as_one_read_whole(plant, monkeypatch, tmp_path, name, suffix):
    whole, in_pieces = tmp_path / f"whole{suffix}", tmp_path / f"pieces{suffix}"
    write([export(plant, name)], whole)
    monkeypatch.setattr(limits, "PIECE_CELLS", 7 * DAY * (3 + limits.ROW_CELLS))
    parts = list(export_parts(plant, name))
    assert write(parts, in_pieces) == DAYS * DAY and max(map(len, parts)) <= 8 * DAY
    read = pd.read_csv if suffix == ".csv" else pd.read_parquet
    pd.testing.assert_frame_equal(read(in_pieces), read(whole), check_exact=True)


def test_days_with_only_log_entries_hide_no_rows_from_a_read_that_starts_before_them(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "MONTH_ROWS", 0)
    table = readings(0, 14).drop(columns="unit")
    weekend = table["timestamp"].dt.dayofweek >= 5
    table[~weekend].to_parquet(tmp_path / "rows.parquet")
    log = pd.DataFrame({"start": table["timestamp"][weekend][600::DAY], "end": None, "kind": "fault"})
    log.to_csv(tmp_path / "log.csv", index=False)
    plant = make_plant(tmp_path, {"m": {"source": {"url": "rows.parquet"}, "maintenance": {"url": "log.csv"}}})
    assert not intake(plant).failures
    whole = (snapshot := open_snapshot(plant)).rows("m").steps
    for step in whole[500::DAY]:
        assert snapshot.rows("m", step * MINUTE).steps.tolist() == whole[whole >= step].tolist()


def test_the_last_day_of_a_change_only_log_needs_only_the_files_that_hold_its_values(plant, monkeypatch):
    snapshot, read, parquet = open_snapshot(plant), [], Snapshot.parquet
    monkeypatch.setattr(Snapshot, "parquet", lambda self, name: read.append(name) or parquet(self, name))
    rows = snapshot.rows("long", snapshot.newest("long") - 60 * MINUTE)
    assert (rows.sensors["set_once"] == 3).all()
    assert len(read) == 3


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(100, 2000), st.integers(0, 500), st.randoms(use_true_random=False))
def test_the_sample_has_a_bounded_size_is_spread_and_hardly_changes_overnight(days, event_count, random):
    day, room = 86_400, 4_000_000
    events = np.random.default_rng(random.randrange(1000)).integers(days * day, size=event_count)

    def sample_after(days):
        files = {f"{n}": Partition(sources="", rows=day, first=n * day, last=(n + 1) * day - 1) for n in range(days)}
        counts = RowCounts(PartitionIndex(every=10**9, partitions=files))
        sample = choose_sample(counts, (0, days * day - 1), room, lambda span: [events], 1000)
        assert room - day <= counts.within(union([*sample.whole, *sample.sampled])) <= room
        return sample

    tonight, tomorrow = sample_after(days), sample_after(days + 1)
    assert is_within(np.sort(events[events < tonight.recent_from])[-100:], tonight.whole).all()
    read = [{first // day for first, _ in sample.sampled} for sample in (tonight, tomorrow)]
    assert len(read[0] - read[1]) <= 3
    edges = np.array([(-1, -1), *union([*tonight.whole, *tonight.sampled])]).ravel()
    assert (edges[2::2] - edges[1:-1:2]).max() < days * day / 4
