import numpy as np
import pytest

from steelyard import CN, SteelyardError
from steelyard.experiments import dynamic_weights
from steelyard.experiments.dynamic_weights import plan_jobs, reproduce
from steelyard.experiments.papers.dynamic_weights_report import (
    REPLAY_VARIANTS,
)
from steelyard.storage.run_directory import RunDirectory
from tests.runs.small_runs import SMALL_CN_ARGUMENTS, SMALL_CN_CONFIG


def test_every_size_has_the_papers_ratios():
    for size, steps in (("paper", 1_000_000), ("quick", 10_000)):
        groups = plan_jobs(size)
        assert len(groups) == 2 * (7 * 2 + 3)
        job = groups["sparse", "mn", "diverse"][0]
        assert (job.steps, job.weights) == (steps, f"sparse:{steps // 20}")
        assert (job.agent.capacity, job.agent.diverse) == (steps // 10, True)
        assert groups["sparse", "mn", "standard"][0].agent == job.agent.replace(diverse=False)
        assert groups["regular", "ours", "default"][0].agent == CN()


@pytest.mark.slow
def test_a_small_subset_runs_end_to_end(tmp_path, monkeypatch):
    # One config for both replay variants, so that it compiles once.
    monkeypatch.setattr(
        dynamic_weights, "_make_configs", lambda *_: dict.fromkeys(REPLAY_VARIANTS, SMALL_CN_CONFIG)
    )
    subset = {"methods": ["cn"], "schedules": ["sparse"], "seeds": 1, "jobs": 1}
    text = reproduce(tmp_path, env="deep-sea-treasure", steps=SMALL_CN_ARGUMENTS["steps"], **subset)
    logs = [RunDirectory(path).load_episodes() for path in tmp_path.glob("sparse/*/seed-0")]
    assert len(logs) == 2
    for log in logs:
        assert f"| {log.regret.sum(dtype=float):,.0f} " in text
        assert len(np.unique(log.weights, axis=0)) <= 20
    assert {"regret-sparse.png", "stored-returns.png"} <= {p.name for p in tmp_path.iterdir()}


def test_an_unknown_method_is_rejected(tmp_path):
    with pytest.raises(SteelyardError, match="'uvfa'"):
        reproduce(tmp_path, methods=["ufva"])
