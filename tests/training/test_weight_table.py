import numpy as np
import pytest

from steelyard.envs.factory import EnvFactory
from steelyard.preferences.schedules import RandomSchedule
from steelyard.training.weight_table import CYCLE_LENGTH, WeightTableBuilder, look_up_weights
from tests.fakes import JaxBandit, make_jax_factory

SCHEDULE = RandomSchedule(objective_count=2, seed=3)


@pytest.mark.parametrize("num_envs", [8, 4096])
@pytest.mark.parametrize("start_vector_step", [0, 63, 2**40])
def test_random_weights_depend_only_on_the_step_and_its_group(num_envs, start_vector_step):
    spaces = EnvFactory(make_jax_factory(JaxBandit())).infer_spaces()
    run_spec = spaces.make_run_spec(gamma=0.5, num_envs=num_envs)
    builder = WeightTableBuilder(SCHEDULE, run_spec, capacity=2, group_size=4)
    start_step, offsets = start_vector_step * num_envs, np.arange(2 * num_envs)

    table = builder.make_table(start_step, start_episode=0, step_count=len(offsets))
    weights = look_up_weights(table, offsets, 0 * offsets, np.ones(2, np.float32))

    group_indices = (start_step + offsets) // 4
    indices = 4 * group_indices if num_envs == 8 else group_indices % CYCLE_LENGTH
    np.testing.assert_allclose(weights, SCHEDULE.get_weights(indices), atol=1e-6)
