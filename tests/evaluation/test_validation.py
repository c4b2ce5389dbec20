import functools
import json

import numpy as np
import pytest

from steelyard.envs.factory import EnvFactory
from steelyard.evaluation import validation
from steelyard.evaluation.evaluator import Evaluator
from steelyard.evaluation.validation import Snapshots, validate_snapshots
from steelyard.evaluation.validation_result import NO_SNAPSHOTS, ValidationResult
from tests.fakes import REWARDS, JaxBandit, make_jax_factory, make_policy, replace_q_values

OPTIMAL, WORST, ALWAYS_LEFT = REWARDS, -REWARDS, [[1, 1], [0, 0], [0, 0]]


@functools.cache
def make_template(noise, **options):
    return make_policy(make_jax_factory(JaxBandit(noise=noise)), **options)


def run_validation(q_values, target_steps=3000, noise=0.0, weights=None, max_steps=None, **options):
    """`q_values` has an entry for each of the steps 100, 200, and so on."""
    env = make_jax_factory(JaxBandit(noise=noise))
    template = make_template(noise, **options)
    policies = {
        100 * index: replace_q_values(template, values) for index, values in enumerate(q_values, 1)
    }
    *steps, last_step = policies
    with Evaluator(policies[last_step], EnvFactory(env), seed=0, max_steps=max_steps) as evaluator:
        snapshots = Snapshots(steps, last_step, policies.get)
        policy, result = validate_snapshots(evaluator, snapshots, target_steps, weights)
    assert policy is policies[result.curve.selected_step if result.curve else last_step]
    return result, evaluator.steps


@pytest.mark.parametrize("noise", [0, 100])
def test_the_curve_has_hand_worked_differences_however_large_the_shared_noise(noise):
    # With weights [0, 1], the totals of "right" are 0, 0, 0 and 3, and its range is 3.
    weights = np.array([[0.0, 1]])
    result, _ = run_validation([WORST, ALWAYS_LEFT, WORST, OPTIMAL], noise=noise, weights=weights)
    curve = result.curve
    assert curve.steps.tolist() == [100, 200, 300, 400]
    assert curve.utilities - curve.utilities[0] == pytest.approx([0, 0, 0, 1], abs=1e-4)
    assert np.ptp(curve.intervals, axis=1).max() < 1e-4
    assert (result.late_gain.snapshot_step, curve.selected_step) == (200, 400)
    assert result.late_gain[:3] == pytest.approx([1, 1, 1], abs=1e-4)


def test_a_clearly_better_snapshot_is_returned():
    result, steps = run_validation([WORST, ALWAYS_LEFT, OPTIMAL, ALWAYS_LEFT])
    assert result.curve.selected_step == 300
    assert result.selection_gain.low > 0
    assert steps <= 1.5 * 3000
    restored = ValidationResult.from_json(json.loads(json.dumps(result.to_json())))
    assert restored.to_json() == result.to_json()


def test_a_snapshot_that_only_appeared_better_is_rejected_on_new_episodes(monkeypatch):
    monkeypatch.setattr(validation, "_find_candidate", lambda _: 0)
    result, _ = run_validation([OPTIMAL, OPTIMAL])
    assert (result.curve.selected_step, result.selection_gain) == (200, None)


def test_under_changing_weights_the_last_policy_is_returned():
    result, _ = run_validation([OPTIMAL, ALWAYS_LEFT], weights=np.eye(2))
    assert result.late_gain.high < 0
    assert result.curve.selected_step == 200


@pytest.mark.parametrize(("target_steps", "point_count"), [(3000, 10), (210, 4), (60, 2), (20, 0)])
def test_fewer_steps_give_fewer_points(target_steps, point_count):
    result, steps = run_validation([OPTIMAL] * 10, target_steps)
    assert steps <= target_steps
    measured_steps = set(result.curve.steps) if result.curve else set()
    assert len(measured_steps) == point_count
    assert measured_steps >= {500, 1000} or "too few episodes" in result.skip_reason


@pytest.mark.parametrize("max_steps", [1, 20, 50, 200])
def test_a_hard_limit_ends_validation_without_an_error(max_steps):
    result, steps = run_validation([WORST, OPTIMAL, WORST], max_steps=max_steps)
    assert steps <= max_steps
    assert (result.curve is None) == (max_steps < 50)


def test_an_unconditioned_policy_is_scored_on_its_own_weights(monkeypatch):
    # Its weights are [0.9, 0.1], for which the left action is optimal.
    result, _ = run_validation([OPTIMAL, ALWAYS_LEFT], conditioned=False)
    assert result.late_gain[:3] == (0, 0, 0)
    own_weights = iter([[0.9, 0.1], [0.5, 0.5], [0.9, 0.1]])
    monkeypatch.setattr(validation, "_get_own_weights", lambda _: np.array(next(own_weights)))
    result, steps = run_validation([OPTIMAL, ALWAYS_LEFT], conditioned=False)
    assert (result.curve, steps) == (NO_SNAPSHOTS.curve, 0)
