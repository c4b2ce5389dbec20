import numpy as np

from steelyard.experiments.dynamic_weights import summarize_episodes
from steelyard.experiments.jobs.job import Job, Result
from steelyard.experiments.papers.dynamic_weights_report import (
    Condition,
    compute_metrics,
    write_results,
)
from steelyard.storage.episodes import EpisodeLog


def make_result(regrets, seed=0, steps_per_second=100):
    """Episodes of equal length that total 800 steps."""
    step = np.linspace(0, 800, len(regrets) + 1)[1:]
    log = EpisodeLog(step, step / steps_per_second, None, None, None, np.array(regrets))
    job = Job("run", "cart", seed=seed, steps=800, gamma=0.9)
    return Result(job, None, steps=800, measured=summarize_episodes(log, 800))


def test_metrics_match_hand_calculated_values():
    assert compute_metrics(make_result([4, 4, 4, 4, 2, 2, 1, 3])) == {
        "steps_per_second": 100,
        "overall_regret_sum": 24,
        "overall_regret_mean": 3,
        "overall_episode_count": 8,
        "final_regret_sum": 4,
        "final_regret_mean": 2,
        "final_episode_count": 2,
    }


def test_effects_pair_runs_by_seed_and_skip_failures(tmp_path):
    failed = Result(Job("crashed", "cart", seed=2), None, "out of memory")
    groups = {
        Condition("sparse", "mo", "standard"): [
            make_result([2] * 8),
            make_result([5] * 8, 1),
            make_result([90] * 8, 2),
        ],
        Condition("sparse", "mo", "diverse"): [
            make_result([1] * 8, 0, 90),
            make_result([4] * 8, 1, 90),
            failed,
        ],
    }
    text = write_results(groups, tmp_path)
    for expected in (
        "-8 [-8, -8]",
        "-1.000 [-1.000, -1.000]",
        "-10% [-10%, -10%]",
        "Failed: crashed",
    ):
        assert expected in text
