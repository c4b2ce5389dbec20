import jax
import numpy as np

from steelyard import MO
from tests.agents.helpers import (
    KEY,
    NUM_ENVS,
    SMALL_Q_OPTIONS,
    build_agent,
    jit_method,
    make_transition,
)


def test_every_minibatch_of_a_block_spans_the_whole_buffer():
    agent = build_agent(MO(**SMALL_Q_OPTIONS | {"batch_size": 4}))
    sampler, state = agent.sampler, jit_method(agent.collector, "init")(KEY)
    for _ in range(4):
        transition = make_transition(np.zeros((NUM_ENVS, 1)))
        state = jit_method(agent.collector, "observe")(state, transition)
    sample = jax.jit(
        lambda state: sampler.split_minibatches(sampler.sample_batch(state, KEY, 0, 1))
    )
    batch = jax.tree.map(np.asarray, sample(state))
    assert len(np.unique(batch.start_indices)) == 16
    assert (batch.start_indices // sampler.buffer.ring_size).tolist() == [[0, 1, 2, 3]] * 4
    np.testing.assert_allclose(batch.loss_weights.sum((1, 2)), 1)
