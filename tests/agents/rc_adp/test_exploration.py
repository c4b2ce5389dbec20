import jax
import numpy as np

from steelyard import RCADP
from steelyard.agents.rc_adp.actions import NormalizedActionSpace
from steelyard.agents.rc_adp.exploration import RandomWalkExplorer


def test_a_walk_holds_its_action_for_its_length_and_then_the_greedy_action_follows():
    config = RCADP(
        min_walk_probability=1,
        min_walk_steps=3,
        max_walk_steps=3,
        walk_std=0,
        angle_walk_std=0,
        action_noise=0,
    )
    action_space = NormalizedActionSpace(2, (0,))
    perturb_actions = jax.jit(RandomWalkExplorer.perturb_actions, static_argnums=(1, 2))
    explorer = RandomWalkExplorer(np.int32(10**6), np.zeros((1, 2), "f"), np.zeros(1, "f"))
    greedy_actions, actions = np.float32([[0.5, -0.25]]), []
    for step in range(5):
        inputs = greedy_actions, np.array([step == 0]), jax.random.key(step)
        explorer, action = perturb_actions(explorer, config, action_space, *inputs)
        actions.append(action.tolist())
    assert actions[0] != greedy_actions.tolist()
    assert actions == [actions[0]] * 3 + [greedy_actions.tolist()] * 2


def test_the_step_counter_passes_the_float32_integer_range():
    actions, config = NormalizedActionSpace(1, ()), RCADP(random_steps=2**24 + 1)
    explorer = RandomWalkExplorer.create(1, actions)
    explorer = explorer._replace(steps=explorer.steps + 2**24)
    explore = jax.jit(RandomWalkExplorer.perturb_actions, static_argnums=(1, 2))
    inputs = np.zeros((1, 1), np.float32), np.zeros(1, bool), jax.random.key(0)
    assert int(explore(explorer, config, actions, *inputs)[0].steps) == 2**24 + 1
