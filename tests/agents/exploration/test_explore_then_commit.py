import jax
import numpy as np
import pytest

from steelyard import CN
from steelyard.agents.exploration.state import FOLLOW_POLICY, REPEAT_TRAJECTORY, ExplorationContext
from tests.agents.helpers import build_agent, make_transition


@pytest.mark.parametrize(
    ("steps", "expected"),
    [(1000, [FOLLOW_POLICY, REPEAT_TRAJECTORY]), (None, [FOLLOW_POLICY, FOLLOW_POLICY])],
)
def test_late_episodes_repeat_open_loop_only_with_a_step_budget(steps, expected):
    explorer = build_agent(CN(), has_external_weights=True, steps=steps, num_envs=2).explorer
    inputs = make_transition(np.zeros((2, 1))).inputs
    context = ExplorationContext(np.ones(2), np.ones(2, bool), 0.01, 0.0)

    @jax.jit
    def plan_episodes(uniform_draws):
        state = explorer.init()._replace(mode_regrets=np.float32([1, 0]))
        return explorer.strategy.plan_episodes(state, inputs, context, uniform_draws)

    # The first environment's draw selects the mode with the higher regret.
    plan = plan_episodes(np.tile(np.float32([0.01, 0.9]), (4, 1)))
    assert plan.mutation_step.tolist() == expected
    assert plan.should_replay.tolist() == [mode == REPEAT_TRAJECTORY for mode in expected]
