"""Small agents, and a two-state task with known values. Equal settings share compiled code."""

import functools

import jax
import numpy as np

from steelyard.agents import registry
from steelyard.specs import RunSpec
from steelyard.types import AgentInput, Transition

NUM_ENVS = 4
KEY = jax.random.key(0)
# Each call of `update` earns 3.6 gradient steps, and an update block has 4.
SMALL_OPTIONS = {
    "hidden": (16,),
    "periods": (),
    "normalise": False,
    "replay": "uniform",
    "diverse": False,
    "capacity": 64,
    "batch_size": 16,
    "updates_per_step": 0.9,
    "warmup_steps": 0,
    "learning_rate": 0.005,
    "weight_decay": 0,
    "target_rate": 0.5,
    "vector_loss_weight": 1,
}
SMALL_Q_OPTIONS = SMALL_OPTIONS | {"segment": 1, "action_gap": 0, "adaptive_loss": False}
FIRST_HEAVY, SECOND_HEAVY = np.float32([0.9, 0.1]), np.float32([0.1, 0.9])


def make_run_spec(action_type="discrete", **changes):
    actions = {"action_count": 2} if action_type == "discrete" else {"action_size": 1}
    sizes = {"observation_shape": (1,), "objective_count": 2, "num_envs": NUM_ENVS}
    return RunSpec(**sizes | actions | {"gamma": 0.9} | changes)


def resolve_config(config, **run_spec_changes):
    return config.resolve_defaults(make_run_spec(config.action_type, **run_spec_changes))


def build_agent(config, **run_spec_changes):
    run_spec = make_run_spec(config.action_type, **run_spec_changes)
    return registry.build_agent(config.resolve_defaults(run_spec), run_spec)


@functools.cache
def jit_method(instance, name):
    return jax.jit(getattr(instance, name))


def make_transition(observations, weights=(0.5, 0.5), **changes):
    """A one-step episode in each environment, unless `changes` or its `is_first` differ."""
    observations = np.asarray(observations)
    if observations.dtype != np.uint8:
        observations = np.float32(observations)
    count = len(observations)
    all_true, masks = np.ones(count, bool), np.zeros((count, 0), bool)
    weights = np.tile(np.float32(weights), (count, 1))
    inputs = AgentInput(observations, masks, weights, changes.pop("is_first", all_true))
    actions = np.zeros(count, np.int32)
    transition = Transition(inputs, actions, weights, observations, masks, all_true, ~all_true, {})
    return transition._replace(**changes)


def make_fork_transitions(weights, reward_scale=1):
    """Two vector steps that cover the fork task.

    In state 0, action 0 terminates with reward (0.6, 0.6), and action 1 leads to state 1. There,
    action 0 terminates with (1, 0) and action 1 with (0, 1). So Q(0, 1) is 0.9 times whichever of
    those the weights prefer.
    """
    states, is_at_start = np.float32([[0], [0], [1], [1]]), np.array([True, True, False, False])
    rewards = reward_scale * np.float32([[0.6, 0.6], [0.6, 0.6], [1, 0], [0, 1]])
    first = make_transition(
        0 * states,
        weights,
        action=np.int32([0, 0, 1, 1]),
        reward=rewards * is_at_start[:, None],
        next_observation=states,
        terminated=is_at_start,
    )
    second = make_transition(
        states, weights, action=np.int32([0, 0, 0, 1]), reward=rewards, is_first=is_at_start
    )
    return first, second


def collect_transitions(agent, state, transitions):
    """Only the collector observes, so that agents with equal replay settings compile it once."""
    observe = jit_method(agent.collector, "observe")
    return state._replace(off_policy=functools.reduce(observe, transitions, state.off_policy))


def run_updates(agent, state, update_count):
    """`update_count` must be a multiple of the block size."""
    state = state._replace(pending_updates=np.float32(update_count))
    return jit_method(agent, "update")(state, KEY)


def train_on_fork(agent, state, weights):
    state = collect_transitions(agent, state, make_fork_transitions(weights))
    return run_updates(agent, state, 1200)[0]


@jax.jit
def compute_start_values(network, weights):
    """Q of shape (actions, values) in state 0 of the fork task."""
    return network(np.zeros((1, 1, 1), np.float32), weights[None])[0, 0]
