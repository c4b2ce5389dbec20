"""Choose the agent of a run from its spaces, its episodes and its step budget."""

import dataclasses
from collections.abc import Callable, Collection

from steelyard.agents.ppo.config import PPO
from steelyard.envs.spaces.codec import Spaces
from steelyard.runs.random_play import RandomPlay

MIN_PPO_STEPS = 1_000_000
MIN_EQUAL_LENGTH = 50
MIN_MEAN_LENGTH = 10


def choose_agent(
    get_random_play: Callable[[], RandomPlay],
    spaces: Spaces,
    steps: int | None,
    option_names: Collection[str],
    has_external_weights: bool,
) -> str:
    """PPO needs many steps and explores little, but it averages noise best and is the fastest."""
    if spaces.has_factored_actions:
        return "ppo"
    off_policy_agent = "cn" if spaces.is_discrete else "cac"
    if (
        (steps or 0) < MIN_PPO_STEPS
        or has_external_weights
        or spaces.has_image_observations
        or not set(option_names) <= {field.name for field in dataclasses.fields(PPO)}
    ):
        return off_policy_agent
    if spaces.is_discrete and _needs_exploration(get_random_play()):
        return off_policy_agent
    return "ppo"


def _needs_exploration(play: RandomPlay) -> bool:
    """Whether the task looks like a search for a route to a goal, rather than regulation."""
    if len(set(play.lengths)) == 1:
        return play.mean_length < MIN_EQUAL_LENGTH
    return play.has_sparse_gain or play.mean_length < MIN_MEAN_LENGTH
