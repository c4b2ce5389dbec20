import jax
import numpy as np

from steelyard import MN, MO
from tests.agents.helpers import (
    FIRST_HEAVY,
    KEY,
    SECOND_HEAVY,
    SMALL_Q_OPTIONS,
    build_agent,
    compute_start_values,
    jit_method,
    make_fork_transitions,
    train_on_fork,
)


def test_each_weight_gets_the_stored_policy_that_was_learned_for_it():
    agent = build_agent(MN(**SMALL_Q_OPTIONS, stored_policies=2))
    # This equals `agent.learner`, and other tests have compiled its update.
    learner = build_agent(MO(**SMALL_Q_OPTIONS))

    def switch_weights(state, weights):
        return jit_method(agent, "act")(state, make_fork_transitions(weights)[0].inputs, KEY)[0]

    def get_fork_value(state):
        return compute_start_values(state.learner.online_network, FIRST_HEAVY)[1]

    state = jit_method(agent, "init")(KEY)
    # The store holds two policies, so the second and the fourth must replace their predecessors.
    for weights in (np.float32([0.95, 0.05]), FIRST_HEAVY, SECOND_HEAVY, np.float32([0.2, 0.8])):
        state = switch_weights(state, weights)
        state = state._replace(learner=train_on_fork(learner, state.learner, weights))
    np.testing.assert_allclose(get_fork_value(state), [0, 0.9], atol=0.05)
    restored = switch_weights(state, np.float32([0.8, 0.2]))
    np.testing.assert_allclose(get_fork_value(restored), [0.9, 0], atol=0.05)

    @jax.jit
    def act_at_start(state, weights):
        return agent.get_policy(state)(np.zeros(0), np.zeros(1), weights, np.zeros(0, bool))[1]

    # The current network alone would take action 0 for FIRST_HEAVY.
    queries = FIRST_HEAVY, np.float32([0.5, 0.5]), SECOND_HEAVY
    assert [act_at_start(state, weights) for weights in queries] == [1, 0, 1]
