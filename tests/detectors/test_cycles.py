from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from forewarn.detectors.cycles.segmentation import has_cycles, learn_segmenter
from forewarn.evaluation.class_split import split_by_class
from forewarn.export.onnx_builder import Graph
from forewarn.models.cycles.autoencoder import AutoEncoderSVM
from forewarn.simulate.cylinders import cylinders
from forewarn_edge.cycles.segmentation import UnitConversion
from forewarn_edge.grid import SensorFrame
from forewarn_edge.runtime import Runtime
from plants import rows_of

recording = cache(cylinders)


def cut(table, period=400):
    rows = rows_of(table[["timestamp", "flow", "pressure"]], every=10**7)
    return learn_segmenter(rows, ["flow", "pressure"], None, period).cut(rows)


def true_starts(table):
    return table.groupby("cycle")["timestamp"].first().to_numpy("datetime64[ns]").view("int64") // 10**7


@pytest.mark.parametrize(("experiment", "period"), [(1, 400), (1, 340), (2, 450)])
def test_cycles_are_found_despite_jitter_pauses_and_a_start_in_mid_cycle(experiment, period):
    table = recording(experiment, 15)
    cycles = cut(table[333:], period)
    np.testing.assert_allclose(cycles.first, true_starts(table)[1:], atol=2)


def test_outliers_and_holes_are_bridged_and_a_ruined_cycle_is_counted():
    table = recording(1, 15)
    spoiled, starts = table.copy(), true_starts(table) - true_starts(table)[0]
    spoiled.loc[starts[3] + 150, "flow"] = 9999
    spoiled.loc[starts[4] + 150 : starts[4] + 153, "flow"] = np.nan
    spoiled.loc[starts[5] + 100 : starts[5] + 180, "pressure"] = np.nan
    clean, cycles = cut(table), cut(spoiled.drop(starts[2] + 150))
    assert cycles.rejected == clean.rejected + 1
    np.testing.assert_allclose(cycles.curves["flow"][:5], clean.curves["flow"][:5], atol=6)


def test_a_long_hole_in_a_recording_is_not_learned_as_its_cycle():
    table = recording(1, 15).query("cycle < 10 or cycle >= 125")
    rows = replace(rows_of(table[["timestamp", "flow"]], every=10**7), stale_after=60_000)
    assert len(learn_segmenter(rows, ["flow"], None, 400).cut(rows).first) in (19, 20)  # the first may be cut short


def repeats(signal, period):
    rows = SensorFrame(np.arange(len(signal)), {"flow": signal.astype(np.float32)}, 10**9, 10)
    return has_cycles(rows, learn_segmenter(rows, ["flow"], None, period))


@pytest.mark.parametrize(
    "shape",
    [np.positive, np.cumsum, np.zeros_like, lambda noise: np.round(0.4 * noise), partial(lfilter, [1], [1, -0.85])],
    ids=["white", "random walk", "flat", "coarse", "wandering"],
)
def test_noise_has_no_cycles(shape):
    assert not repeats(80 + shape(np.random.default_rng(0).normal(size=1500)), period=30)


@pytest.mark.parametrize(("longest_wait", "noise"), [(1, 40), (100, 5)])
def test_cycles_are_there_under_heavy_noise_and_between_uneven_waits(longest_wait, noise):
    random, flows = np.random.default_rng(0), recording(1, 15).groupby("cycle")["flow"]
    cycles = [flow.to_numpy()[:400:4] for _, flow in flows][:30]
    signal = np.concatenate([np.pad(cycle, (0, random.integers(longest_wait)), "edge") for cycle in cycles])
    assert repeats(signal + random.normal(0, noise, len(signal)), period=100)


def test_exergy_is_the_papers_equation():
    mass_flow = 600 / 60_000 * 101_325 / (287.05 * 293.15)
    expected = mass_flow * 293.15 * 0.28705 * np.log((350_000 + 101_325) / 101_325)
    assert UnitConversion().exergy(np.array(600), np.array(3.5)) == pytest.approx(expected)


@pytest.mark.parametrize("classes", [2, 9])
def test_the_exported_svm_gives_the_trained_ones_classes(classes):
    curves = cut(recording(1, 15)).curves["pressure"][: 15 * classes]
    fitted, graph = AutoEncoderSVM().fit(curves[::2], np.arange(len(curves))[::2] // 15), Graph(["cycles", 400])
    exported = Runtime(graph.export({"scores": (fitted.to_onnx(graph), ["cycles", classes])}))
    noisy = curves + np.random.default_rng(0).normal(0, 0.01, curves.shape).astype(np.float32)
    np.testing.assert_array_equal(exported(noisy)["scores"].argmax(axis=1), fitted.predict(noisy))


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(10, 60)), min_size=1, max_size=20))
def test_each_class_is_split_in_time_order(blocks):
    names = np.repeat(*zip(*blocks, strict=True))
    parts = split_by_class(names)
    assert sorted(np.concatenate(parts)) == list(range(len(names)))
    for name in set(names):
        train, validation, test = (part[names[part] == name] for part in parts)
        assert train.max() < validation.min() <= validation.max() < test.min()


def test_blocks_are_held_out_whole():
    names = np.tile(np.repeat(["a", "b"], 41), 6)
    assert all(len(part) % 82 == 0 for part in split_by_class(names))
