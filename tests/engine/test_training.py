"""The optimisers and the loop that both tasks train with."""

import numpy as np
import pytest

import elman_engine as ee
from elman_engine import optimizers
from elman_engine.training import Run


def bowl(params, step, rng):
    miss = params - 1 + rng.normal(size=params.shape) / 10
    return float(miss @ miss), 2 * miss


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adamw"])
def test_updates_follow_the_published_rules(optimizer):
    settings = ee.TrainingSettings(optimizer=optimizer, learning_rate=0.1, weight_decay=0.2, clip_norm=2.0)
    params, expected, mean, square = np.ones(5), np.ones(5), 0, 0
    moments = optimizers.start(params)
    for step, gradient in enumerate(np.random.default_rng(0).normal(size=(6, 5)), 1):
        assert optimizers.update(settings, params, gradient, moments, step) == pytest.approx(np.linalg.norm(gradient))
        clipped = gradient * min(1, 2 / np.linalg.norm(gradient))
        mean, square = 0.9 * mean + clipped, 0.999 * square + 0.001 * clipped**2
        adam = 0.1 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        expected = 0.98 * expected - 0.1 * {"sgd": clipped, "momentum": mean, "adamw": adam}[optimizer]
        np.testing.assert_allclose(params, expected, rtol=1e-12)


def test_a_run_of_two_phases_resumes_from_any_step_to_the_same_weights():
    def train(resume=None):
        reports = []
        run = Run(ee.TrainingSettings(patience=2), 99, resume, lambda at: reports.append((at.step, at.checkpoint())))
        first = run.fit(
            "train", np.zeros(3), bowl, 90, validate=lambda p: abs(p[0] - 0.01), validate_every=3, average=0.5
        )
        second = run.fit("refit", first.params, bowl, first.best_step, schedule=lambda step: 1 / (1 + step))
        return (first.stopped, first.steps, first.best_step, second.params.tobytes()), reports

    whole, reports = train()
    assert whole[:3] == ("early_stopping", 9, 3)
    for step, checkpoint in reports:
        again, later = train(checkpoint)
        assert again == whole
        assert [number for number, _ in later] == list(range(step + 1, len(reports) + 1))
    with pytest.raises(ee.InvalidInput, match="other settings"):
        Run(ee.TrainingSettings(), 99, reports[0][1])


def test_the_time_limit_ends_a_run_with_the_weights_so_far():
    fit = Run(ee.TrainingSettings(time_limit=1e-9), 1000).fit("train", np.zeros(3), bowl, 1000)
    assert (fit.stopped, fit.steps) == ("time_limit", 1) and fit.params.all()


@pytest.mark.parametrize("steps", [5, 500])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_huge_learning_rate_fails_with_the_cause(optimizer, steps):
    run = Run(ee.TrainingSettings(optimizer=optimizer, learning_rate=1e6), steps)
    with pytest.raises(ee.Diverged, match="learning_rate below 1e"):
        run.fit("train", np.zeros(3, "f"), bowl, steps)
