import numpy as np
import pytest
import torch
from imblearn.pipeline import make_pipeline
from imblearn.utils.estimator_checks import parametrize_with_checks as sampler_checks
from sklearn.datasets import make_classification
from sklearn.metrics import f1_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from forewarn.models import UEDSM, ALDNet


@parametrize_with_checks([ALDNet(epochs=4)])
def test_aldnet_is_a_scikit_learn_classifier(estimator, check):
    check(estimator)


@sampler_checks([UEDSM(random_state=0)])
def test_uedsm_is_an_imbalanced_learn_sampler(estimator, check):
    check(estimator)


def test_uedsm_drops_three_quarters_of_the_ordinary_majority_and_nothing_else():
    random = np.random.default_rng(0)
    ordinary, unusual, leaking = (
        random.normal(0, 1, (800, 4)),
        random.normal(9, 1, (100, 4)),
        random.normal(9, 1, (50, 4)),
    )
    X, y = np.vstack([ordinary, unusual, leaking]) * [1, 10, 100, 1000], np.repeat([0, 1], [900, 50])
    sampler = UEDSM(random_state=0)
    balanced, labels = sampler.fit_resample(X, y)
    assert len(sampler.dropped_indices_) == 600 and sampler.dropped_indices_.max() < 800
    assert np.bincount(labels).tolist() == [300, 300]
    np.testing.assert_array_equal(balanced[:350], np.delete(X, sampler.dropped_indices_, axis=0))
    assert (balanced[350:] >= X[900:].min(axis=0) - 1e-9).all() and (balanced[350:] <= X[900:].max(axis=0) + 1e-9).all()


def test_the_folded_passes_are_plain_mc_dropout():
    X, y = make_classification(400, random_state=0)
    net = ALDNet(epochs=2, random_state=0).fit(X, y)
    assert [len(bias) for _, bias in net.layers_] == [32, 32, 16, 9, 1]
    assert np.mean(np.hstack(net.masks_) == 0) == pytest.approx(0.3, abs=0.03)
    passes = []
    for masks in zip(*net.masks_, strict=True):
        x = (X - net.mean_) / net.scale_
        for (weight, bias), mask in zip(net.layers_, masks, strict=False):
            x = np.tanh(x @ weight.T + bias) * mask
        passes.append(1 / (1 + np.exp(-(x @ net.layers_[-1][0].T + net.layers_[-1][1])))[:, 0])
    np.testing.assert_allclose(
        net.predict_mean_variance(X), [np.mean(passes, axis=0), np.var(passes, axis=0)], atol=1e-5
    )


def test_the_two_learn_together_and_leave_torch_as_it_was():
    X, y = make_classification(4000, weights=[0.93], class_sep=2, flip_y=0, random_state=0)
    state = torch.get_rng_state()
    pipeline = make_pipeline(UEDSM(random_state=0), ALDNet(random_state=0)).fit(X[:3000], y[:3000])
    assert f1_score(y[3000:], pipeline.predict(X[3000:])) > 0.8
    assert torch.equal(state, torch.get_rng_state())
