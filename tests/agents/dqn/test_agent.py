"""The Q-learner's update, trained offline on the fork task."""

import jax
import numpy as np
import optax
import pytest

from steelyard import CNUVFA, MO, CNActive, Scalarized
from tests.agents.helpers import (
    FIRST_HEAVY,
    KEY,
    SECOND_HEAVY,
    SMALL_Q_OPTIONS,
    build_agent,
    collect_transitions,
    compute_start_values,
    jit_method,
    make_fork_transitions,
    run_updates,
    train_on_fork,
)


def init_mo_agent(reward_scale=1):
    agent = build_agent(MO(**SMALL_Q_OPTIONS))
    transitions = make_fork_transitions(FIRST_HEAVY, reward_scale)
    return agent, collect_transitions(agent, jit_method(agent, "init")(KEY), transitions)


@pytest.mark.parametrize(
    ("config_class", "query_weights", "expected"),
    [
        # Without a weight input, the values are those of the latest training weights.
        (Scalarized, FIRST_HEAVY, [[0.6], [0.81]]),
        (MO, FIRST_HEAVY, [[0.6, 0.6], [0, 0.9]]),
        (CNActive, SECOND_HEAVY, [[0.6, 0.6], [0, 0.9]]),
        (CNUVFA, SECOND_HEAVY, [[0.6, 0.6], [0, 0.9]]),
        (CNUVFA, FIRST_HEAVY, [[0.6, 0.6], [0.9, 0]]),
    ],
)
def test_baselines_learn_the_optimal_values(config_class, query_weights, expected):
    agent = build_agent(config_class(**SMALL_Q_OPTIONS))
    state = jit_method(agent, "init")(KEY)
    for weights in (FIRST_HEAVY, SECOND_HEAVY):
        state = train_on_fork(agent, state, weights)
    values = compute_start_values(state.online_network, query_weights)
    np.testing.assert_allclose(values, expected, atol=0.05)


def test_blocks_apply_the_requested_gradient_steps_and_target_updates():
    agent, state = init_mo_agent()
    state = state._replace(target_network=jax.tree.map(np.zeros_like, state.target_network))
    optimizer_counts, reported_counts = [], []
    for call_index in range(6):
        state, metrics = jit_method(agent, "update")(state, KEY)
        optimizer_counts.append(int(optax.tree.get(state.optimizer_state, "count")))
        reported_counts.append(int(metrics["update_count"]))
        if call_index == 1:
            expected = jax.tree.map(lambda x: (1 - 0.5**4) * np.array(x), state.online_network)
            jax.tree.map(np.testing.assert_allclose, state.target_network, expected)
    assert optimizer_counts == [0, 4, 8, 12, 16, 20]
    assert reported_counts == [0, 4, 4, 4, 4, 4]


def test_metrics_reach_their_known_values():
    agent, state = init_mo_agent()
    _, initial = run_updates(agent, state, 4)
    _, final = run_updates(agent, run_updates(agent, state, 1200)[0], 40)
    assert {(value.shape, value.dtype.name) for value in final.values()} == {((), "float32")}
    assert initial["td_error"] > 0.2
    assert initial["loss"] > initial["td_error"] ** 2
    # The eight stored transitions are sampled uniformly, and epsilon has hardly decayed.
    mean_value = (4 * 0.6 + 2 * 0.81 + 0.9 + 0.1) / 8
    expected = {"update_count": 40, "loss": 0, "td_error": 0, "q_value": mean_value, "epsilon": 1}
    assert final.pop("gradient_norm") < initial["gradient_norm"] / 5
    assert jax.tree.map(float, final) == pytest.approx(expected, abs=0.02)


def test_the_gradient_norm_is_reported_before_clipping():
    assert run_updates(*init_mo_agent(reward_scale=1000), 4)[1]["gradient_norm"] > 100
