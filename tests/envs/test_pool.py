import numpy as np
from gymnasium.spaces import Box

from tests.envs.fakes import make_pool


def test_reused_arrays_and_mutated_actions_do_not_affect_results():
    reused = np.zeros(2, np.float32)

    def script(env):
        reused[:] = env.action
        env.action[:] = 99
        return {"observation": reused, "reward": reused}

    actions = np.float32([[0, 0.5], [1, -1]])
    with make_pool(script, action_space=Box(-1, 1, (2,))) as pool:
        observations, rewards, *_ = pool.step([0, 1], actions, 1)
        pool.step([0, 1], -actions, 3)
    assert observations.dtype == rewards.dtype == np.float32
    assert observations.tolist() == rewards.tolist() == actions.tolist() == [[0, 0.5], [1, -1]]


def test_both_flags_mean_terminated_and_there_is_no_auto_reset():
    with make_pool(lambda env: {"terminated": env.action, "truncated": True}) as pool:
        observations, _, terminated, truncated, *_ = pool.step([1, 0], [1, 0], 1)
    assert (terminated.tolist(), truncated.tolist()) == ([True, False], [False, True])
    assert observations.tolist() == [[1, 1], [1, 1]]
