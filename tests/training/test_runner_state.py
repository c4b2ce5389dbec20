from collections import Counter
from dataclasses import dataclass

import jax
import numpy as np
import pytest

from steelyard.agents import registry
from steelyard.preprocessing.running_statistics import MAX_SAMPLE_COUNT, RunningStatistics
from steelyard.specs import RunSpec
from steelyard.training.runner_state import RunnerState, update_agent
from tests.fakes import FakeAgent, JaxBandit, make_gymnasium_factory, make_jax_factory, make_trainer


@pytest.mark.parametrize("make_factory", [make_jax_factory, make_gymnasium_factory])
def test_shape_inference_and_the_runner_share_one_trace(make_factory, monkeypatch):
    trace_counts = Counter()

    class CountingAgent(FakeAgent):
        def act(self, *arguments):
            trace_counts["act"] += 1
            return super().act(*arguments)

        def update(self, *arguments):
            trace_counts["update"] += 1
            return super().update(*arguments)

    monkeypatch.setattr(registry, "build_agent", CountingAgent)
    # The settings of `test_trainer.py`, to share its compiled code.
    env = make_factory(JaxBandit(time_limit=5, noise=0.1, termination_probability=0.2))
    with make_trainer(env, 602) as trainer:
        trainer.advance()
    assert trace_counts == {"act": 1, "update": 1}


@dataclass(frozen=True)
class IdentityAgent:
    run_spec: RunSpec

    def update(self, state, key):
        return state, {}


def test_an_unbounded_run_caps_sample_counts_before_float32_saturates():
    agent = IdentityAgent(RunSpec(observation_shape=(1,), objective_count=1, gamma=0.5))
    zero, one = np.zeros(1, np.float32), np.ones(1, np.float32)
    statistics = RunningStatistics(np.float32(2**24), zero, zero, one, -one, one)
    state = RunnerState({"statistics": statistics}, np.zeros(2, np.uint32), None, None, {})

    capped = update_agent(agent, state)[0].agent["statistics"]

    assert capped[0] == MAX_SAMPLE_COUNT
    updated = jax.jit(RunningStatistics.update)(capped, np.zeros((160_000, 1), np.float32))
    assert updated.variance == pytest.approx(1 / 1.01)
