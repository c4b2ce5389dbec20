"""One timed run of operations_peers.py, which starts it in the peers' interpreter.

The time limit counts from just before this process starts, and excludes `compute_score`.
"""

import json
import time
from importlib import import_module
from importlib.metadata import version

import numpy as np
import operations_tasks

SAMPLE_EPISODE_COUNT = 20


class Normalization:
    """Converts between a task's raw units and those in which a peer learns."""

    def __init__(self, task_class, seed):
        env, observations, rewards = task_class(), [], []
        env.action_space.seed(seed)
        # Constant actions reach both ends of the state's range, which independent ones do not.
        for index in range(SAMPLE_EPISODE_COUNT):
            env.reset(seed=None if index else seed)
            action = env.action_space.sample()
            for _ in range(env.horizon):
                observation, reward, *_ = env.step(action)
                observations.append(observation)
                rewards.append(reward)
        self._low, self._range = np.min(observations, axis=0), np.ptp(observations, axis=0)
        self._units = env.units
        # Neither changes a preference: episodes have one length, and the factor is common.
        self._reward_mean = np.mean(rewards, axis=0)
        self._reward_scale = env.units * np.std(rewards / env.units, axis=0).mean()

    def normalize_observation(self, observation):
        return 2 * (observation - self._low) / self._range - 1

    def normalize_reward(self, reward):
        return (reward - self._reward_mean) / self._reward_scale

    def normalize_weights(self, weights):
        scaled_weights = weights * self._units
        return np.float32(scaled_weights / scaled_weights.sum())


class PeerPolicy:
    """The interface of `compute_score`, for a function of normalized observations and weights."""

    def __init__(self, select_action, normalization):
        self._select_action, self._normalization = select_action, normalization

    def reset(self):
        """No peer has memory."""

    def act(self, observation, weights):
        return self._select_action(
            self._normalization.normalize_observation(observation),
            self._normalization.normalize_weights(weights),
        )


def main():
    request = json.loads(input())
    task_class, seed = getattr(operations_tasks, request["task"]), request["seed"]
    module = import_module(request["module"])
    normalization = Normalization(task_class, seed)
    deadline = request["start_time"] + request["time_limit"]
    select_action, step_count = module.train_policy(
        task_class, normalization, request["algorithm"], seed, deadline
    )
    seconds = time.time() - request["start_time"]
    score = task_class().compute_score(PeerPolicy(select_action, normalization))
    result = {"score": score, "steps": step_count, "seconds": seconds}
    print(json.dumps(result | {"version": version(request["package"])}), flush=True)


if __name__ == "__main__":
    main()
