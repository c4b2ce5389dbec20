import gymnasium
import mo_gymnasium
import numpy as np
import pytest

from steelyard.errors import SteelyardError


@pytest.mark.parametrize(
    ("name", "reference_id"),
    [
        ("convex", "deep-sea-treasure-v0"),
        ("concave", "deep-sea-treasure-concave-v0"),
        ("mirrored", "deep-sea-treasure-mirrored-v0"),
    ],
)
def test_every_move_from_every_cell_matches_mo_gymnasium(name, reference_id):
    env = gymnasium.make("steelyard/DeepSeaTreasure-v0", map=name).unwrapped
    reference_env = mo_gymnasium.make(reference_id).unwrapped
    np.testing.assert_array_equal(env.reset()[0], reference_env.reset()[0])
    for cell in np.argwhere(reference_env.sea_map == 0).astype(np.int32):
        for action in range(4):
            env._state = reference_env.current_state = cell
            np.testing.assert_equal(env.step(action)[:3], reference_env.step(action)[:3])
    np.testing.assert_allclose(env.definition.pareto_front(0.97), reference_env.pareto_front(0.97))


def test_a_misspelled_map_is_rejected():
    with pytest.raises(SteelyardError, match="Did you mean 'concave'"):
        gymnasium.make("steelyard/DeepSeaTreasure-v0", map="concav")
