import jax
import numpy as np
import optax
import pytest

from steelyard import CAC
from tests.agents.helpers import (
    KEY,
    NUM_ENVS,
    SMALL_OPTIONS,
    build_agent,
    jit_method,
    make_transition,
    run_updates,
)

CONFIG = CAC(**SMALL_OPTIONS, target_entropy=0.3)
AGENT = build_agent(CONFIG)


def observe_step(state, terminated=True):
    """Actions that span [-1, 1], each with reward 0.5 in both objectives."""
    flags = np.full(NUM_ENVS, terminated)
    actions = np.linspace(-1, 1, NUM_ENVS, dtype=np.float32)[:, None]
    transition = make_transition(0 * actions, action=actions, terminated=flags, truncated=~flags)
    return jit_method(AGENT, "observe")(state, transition)


@pytest.fixture
def state():
    return jit_method(AGENT, "init")(KEY)


@pytest.mark.parametrize(("caution", "expected"), [(None, [0, 0.5, 0.5]), (0.25, [0.25] * 3)])
def test_pessimism_starts_at_the_first_termination_unless_it_is_set(state, caution, expected):
    agent, values = build_agent(CONFIG.replace(caution=caution)), []
    for terminated in (False, True, False):
        state = observe_step(state, terminated)
        values.append(agent.get_pessimism(state))
    assert values == expected


def test_blocks_apply_the_requested_gradient_steps_and_target_updates(state):
    state = observe_step(state)
    state = state._replace(target_critic=jax.tree.map(np.zeros_like, state.target_critic))
    counts = []
    for call_index in range(6):
        state, _ = jit_method(AGENT, "update")(state, KEY)
        counts.append(int(optax.tree.get(state.optimizer_state, "count")))
        if call_index == 1:
            expected = jax.tree.map(lambda x: (1 - 0.5**4) * np.array(x), state.params.critic)
            jax.tree.map(np.testing.assert_allclose, state.target_critic, expected)
    assert counts == [0, 4, 8, 12, 16, 20]


def test_metrics_reach_their_known_values(state):
    state = observe_step(state)
    _, initial = run_updates(AGENT, state, 4)
    _, final = run_updates(AGENT, run_updates(AGENT, state, 1200)[0], 400)
    assert initial["temperature"] == pytest.approx(CONFIG.initial_temperature, rel=0.05)
    assert initial["td_error"] > 0.2
    assert initial["gradient_norm"] > final.pop("gradient_norm") > 0
    assert final.pop("entropy") == pytest.approx(CONFIG.target_entropy, abs=0.15)
    assert final.pop("temperature") != pytest.approx(CONFIG.initial_temperature, rel=0.1)
    expected = {"update_count": 400, "loss": 0, "td_error": 0, "q_value": 0.5, "actor_loss": -0.5}
    assert jax.tree.map(float, final) == pytest.approx(expected, abs=0.05)
