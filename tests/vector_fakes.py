"""One task as a NumPy-batched `VectorEnv` and as a single environment.

An episode draws a tag in [0, 1), which sets its length, from 1 to `MAX_LENGTH`. The observation is
(episode step, tag), and the reward (1, tag). Odd lengths terminate, and even ones are truncated.
"""

import functools

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from mo_gymnasium.wrappers.vector import MOSyncVectorEnv

from steelyard import Objective

OBSERVATION_SPACE = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
NEXT_STEP, SAME_STEP, DISABLED = AutoresetMode
MAX_LENGTH = 6
INFO_OBJECTIVES = (Objective("left", info_key="one"), Objective("right", info_key="tag"))


def get_length(tag):
    return 1 + (np.float32(tag) * MAX_LENGTH).astype(int)


class TaggedVectorEnv(VectorEnv):
    """Has no sub-environments. By default it takes one seed, and ignores `reset_mask`."""

    objectives = ("left", "right")
    single_observation_space = OBSERVATION_SPACE
    single_action_space = gymnasium.spaces.Discrete(3)

    def __init__(
        self,
        num_envs=4,
        mode=NEXT_STEP,
        supports_reset_mask=False,
        has_row_seeds=False,
        shares_noise=False,
        has_masks=False,
        nan_tags=(0, 0),
    ):
        self.num_envs, self.mode, self.metadata = num_envs, mode, {"autoreset_mode": mode}
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.supports_reset_mask, self.has_row_seeds = supports_reset_mask, has_row_seeds
        self.shares_noise, self.has_masks, self.nan_tags = shares_noise, has_masks, nan_tags
        # Reused by every call, as a simulator that avoids allocations does.
        self.state = np.zeros((num_envs, 2), np.float32)
        self.has_ended = np.zeros(num_envs, bool)
        self.generators = [np.random.default_rng()] * num_envs

    def reset(self, *, seed=None, options=None):
        is_selected = np.ones(self.num_envs, bool)
        if self.supports_reset_mask and options:
            is_selected = options["reset_mask"]
        if self.has_row_seeds and seed is not None:
            seeds = seed if isinstance(seed, list) else seed + np.arange(self.num_envs)
            for row in np.flatnonzero(is_selected):
                self.generators[row] = np.random.default_rng(seeds[row])
        elif seed is not None:  # It accepts a list too, as entropy.
            self.generators = [np.random.default_rng(seed)] * self.num_envs
        self._start_episodes(is_selected)
        return self.state, self._make_mask_info()

    def _start_episodes(self, is_selected):
        rows = np.flatnonzero(is_selected)
        tags = [self.generators[row].random() for row in rows]
        self.state[rows, 0], self.state[rows, 1] = 0, tags[:1] if self.shares_noise else tags
        self.has_ended[rows] = False

    def _make_mask_info(self):
        allowed = np.arange(3) == (self.state[:, :1] + 1) % 3
        return {"action_mask": allowed} if self.has_masks else {}

    def step(self, actions):
        assert self.action_space.contains(actions)
        is_active = ~self.has_ended
        if self.has_masks:
            assert self._make_mask_info()["action_mask"][is_active, actions[is_active]].all()
        self.state[:, 0] += is_active
        steps, tags = self.state.T.copy()
        is_done = is_active & (steps == get_length(tags))
        rewards = np.column_stack([is_active, tags * is_active])
        rewards[(self.nan_tags[0] < tags) & (tags < self.nan_tags[1]) & (steps == 2)] = np.nan
        info = {"one": rewards[:, 0], "tag": rewards[:, 1]}
        if self.mode is SAME_STEP:
            final = {"final_obs": self.state.copy(), "final_info": self._make_mask_info()}
            self._start_episodes(is_done)
            info |= final
        else:
            if self.mode is NEXT_STEP:
                self._start_episodes(self.has_ended)
            self.has_ended |= is_done
        terminated = is_done & (steps % 2 == 1)
        return self.state, rewards, terminated, is_done & ~terminated, info | self._make_mask_info()


class TaggedEnv(gymnasium.Env):
    observation_space = OBSERVATION_SPACE
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, has_vector_reward=False):
        self.objectives = ("left", "right") if has_vector_reward else INFO_OBJECTIVES
        self.has_vector_reward = has_vector_reward
        if has_vector_reward:
            self.reward_space = gymnasium.spaces.Box(0, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tag, self.step_count = np.float32(self.np_random.random()), 0
        return np.float32([0, self.tag]), {"one": -9.0}

    def step(self, action):
        self.step_count += 1
        is_done, is_odd = self.step_count == get_length(self.tag), self.step_count % 2 == 1
        reward = np.float32([1, self.tag]) if self.has_vector_reward else 0.0
        observation, info = np.float32([self.step_count, self.tag]), {"one": 1.0, "tag": self.tag}
        return observation, reward, is_done and is_odd, is_done and not is_odd, info


class MaskMethodEnv(TaggedEnv):
    def action_masks(self):
        return np.arange(3) == self.step_count % 3

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


def make_sync_env(mode=NEXT_STEP, env_class=TaggedEnv):
    return gymnasium.vector.SyncVectorEnv([env_class] * 4, copy=False, autoreset_mode=mode)


def make_mo_sync_env():
    return MOSyncVectorEnv([functools.partial(TaggedEnv, has_vector_reward=True)] * 4)


def make_wrapped_env():
    wrappers = gymnasium.wrappers.vector
    return wrappers.DictInfoToList(wrappers.RecordEpisodeStatistics(make_sync_env(SAME_STEP)))


VECTOR_ENV_FACTORIES = {
    **{f"sync {mode.name}": functools.partial(make_sync_env, mode) for mode in AutoresetMode},
    "MO sync": make_mo_sync_env,
    "wrapped": make_wrapped_env,
    **{
        f"batched {mode.name} {name}": functools.partial(TaggedVectorEnv, mode=mode, **options)
        for mode in AutoresetMode
        for name, options in {
            "plain": {},
            "masks": {"has_masks": True},
            "reset_mask": {"supports_reset_mask": True},
            "row seeds": {"has_row_seeds": True},
            "both": {"supports_reset_mask": True, "has_row_seeds": True},
        }.items()
    },
}
