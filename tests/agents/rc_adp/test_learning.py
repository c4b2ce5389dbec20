from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import steelyard
from steelyard import RCADP
from steelyard.agents import registry
from steelyard.agents.rc_adp.online import RLS_BLOCK_SIZE
from steelyard.envs.landmarks import Landmarks
from steelyard.experiments.papers.rc_adp import ENV_ID, EXAMPLE_WEIGHTS, record_trajectory
from steelyard.specs import RunSpec
from steelyard.types import AgentInput, Transition


def train_on_quadratic_bandit(config, steps):
    """Return the greedy actions for four weight vectors, and the last update's metrics.

    The state is constant and badly scaled. Objectives 0 and 1 each have their own optimal action.
    """
    run_spec = RunSpec(
        observation_shape=(2,), objective_count=3, gamma=0.5, action_size=2, num_envs=2
    )
    agent = registry.build_agent(config.resolve_defaults(run_spec), run_spec)
    optimal_actions = jnp.array([[0.5, -0.5], [-0.5, 0.25]])
    observation = jnp.array([[1e6, 7.0], [1e6 + 1, 7.0]])
    all_false, mask = jnp.zeros(2, bool), jnp.zeros((2, 0), bool)
    inputs = AgentInput(observation, mask, jnp.array([[1.0, 0, 0]] * 2), all_false)

    def run_step(state, key):
        state, action, _ = agent.act(state, inputs, key)
        squared_errors = ((action[:, None] - optimal_actions) ** 2).sum(-1)
        reward = jnp.hstack([-squared_errors * jnp.array([1, 1000]), jnp.full((2, 1), 3.0)])
        transition = Transition(
            inputs, action, reward, observation, mask, all_false, ~all_false, {}
        )
        return agent.observe(state, transition), None

    def run_update_period(state, key):
        keys = jax.random.split(key, agent.update_period)
        return agent.update(jax.lax.scan(run_step, state, keys)[0], key)

    @jax.jit
    def run_training(key):
        keys = jax.random.split(key, steps // 2 // agent.update_period)
        state, metrics = jax.lax.scan(run_update_period, agent.init(key), keys)
        policy = agent.get_policy(state)
        act = partial(policy, jnp.zeros(policy.memory_size), observation[0], mask=mask[0])
        weights = jnp.array([[1, 0, 0], [0, 1, 0], [1, 1e-3, 0], [1e-3, 0, 1]])
        return jax.vmap(act)(weights)[1], {name: values[-1] for name, values in metrics.items()}

    return jax.device_get(run_training(jax.random.key(0)))


def test_fitted_agent_optimizes_any_weights_when_rewards_depend_on_the_action():
    config = RCADP(size=120, capacity=600, refit_steps=400, random_steps=800)
    actions, metrics = train_on_quadratic_bandit(config, 1_200)
    expected = [[0.5, -0.5], [-0.5, 0.25], [0, -0.125], [0.5, -0.5]]
    np.testing.assert_allclose(actions, expected, atol=0.2)
    assert metrics["update_count"] == 1
    # One of the seven anchors is objective 1, whose rewards are about -1,500; the others are small.
    assert metrics["q_value"] == pytest.approx(-1_500 / 7, rel=0.4)
    assert 0 < metrics["td_error"] < np.sqrt(metrics["loss"]) < 0.2 * abs(metrics["q_value"])


def test_online_agent_optimizes_its_training_weights():
    config = RCADP.online(size=60, spectral_radius=0.1)
    actions, metrics = train_on_quadratic_bandit(config, 4_000)
    np.testing.assert_allclose(actions[0], [0.5, -0.5], atol=0.2)
    assert metrics["update_count"] == RLS_BLOCK_SIZE
    # Action noise costs its variance in each of two components, and is the source of TD error.
    noise_cost = 2 * config.action_noise**2
    assert metrics["q_value"] == pytest.approx(-noise_cost / (1 - 0.5), abs=0.15)
    assert metrics["td_error"] == pytest.approx(noise_cost, rel=0.5)
    assert metrics["loss"] == pytest.approx(noise_cost**2, rel=0.5)


@pytest.mark.parametrize(
    ("agent", "example", "goal"),
    [(RCADP(size=90), 0, (39.6, 45.7)), (RCADP.online(size=90), 1, Landmarks().peaks[2])],
    ids=["default", "online"],
)
@pytest.mark.slow
def test_paper_examples_reach_their_maxima(agent, example, goal):
    weights = EXAMPLE_WEIGHTS[example]
    run = steelyard.train(
        ENV_ID, agent=agent, steps=5_000, weights=weights, evaluate=False, progress=False
    )
    assert np.linalg.norm(record_trajectory(run.policy, weights)[-10:].mean(0) - goal) < 7
