"""The base class of the operations tasks that wrap simulators written by others."""

import itertools

import gymnasium
import numpy as np
from operations_episodes import run_episodes
from operations_simulator import Simulator


class ThirdPartyTask(gymnasium.Env):
    """These simulators run a few thousand steps a second, which is too slow to tune a rule.

    Constants and rules are therefore tuned on `tuning_model`, a `Simulator` whose state is the
    start of the task's observation. Training, and every total in a score, use the package itself.
    """

    tuning_model: Simulator
    tuning_episode_count = 64

    def evaluate_constants(self, actions, seeds):
        actions = actions.repeat(seeds.shape[1], axis=0)
        return run_episodes(type(self), lambda _: actions, seeds)

    def evaluate_rules(self, parameters, seeds):
        parameters, times = parameters.repeat(seeds.shape[1], axis=0).T, itertools.count()

        def act(observations):
            state = np.transpose(observations)
            return np.transpose(self.tuning_model.apply_rule(parameters, next(times), state))

        return run_episodes(type(self), act, seeds)
