import contextlib
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

from steelyard.experiments import jobs, learning_curve
from steelyard.experiments.jobs import execution
from steelyard.experiments.jobs.job import Job


def test_the_curve_is_evaluated_after_training_has_closed_its_instances(
    in_process_worker, tmp_path, monkeypatch
):
    events = []

    def train(env_factory, out, copies, callback, **settings):
        out.mkdir(exist_ok=True)
        env_factory.get_open_instance().close = lambda: events.append("close")
        for step in (10, 20):
            policy = SimpleNamespace(to_stored=lambda step=step: ({"step": step}, {}))
            callback(SimpleNamespace(step=step, steps=20, seconds=step, policy=policy))
        events.append(f"trained {copies}")
        return SimpleNamespace(steps=20, seconds=20)

    def load_policy(description, arrays):
        return SimpleNamespace(objectives="ab", **description)

    def measure(policy, weights):
        events.append("evaluate")
        return policy.step / 10

    monkeypatch.setattr(execution, "train", train)
    monkeypatch.setattr(
        learning_curve, "Evaluator", lambda policy, *_: contextlib.nullcontext(policy)
    )
    monkeypatch.setattr(learning_curve, "measure_delivered_utility", measure)
    monkeypatch.setattr(learning_curve.Policy, "from_stored", load_policy)
    [result] = jobs.run_jobs([Job("run", gymnasium.Env, copies=1, curve_points=2)], tmp_path)
    assert result.error is None
    assert events == ["trained 1", "close", "evaluate", "evaluate"]
    assert result.curve[:, [0, 2]] == pytest.approx(np.array([[10, 1], [20, 2]]))
