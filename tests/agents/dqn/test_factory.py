import jax
import pytest

from steelyard import CN, MN
from steelyard.agents import registry
from steelyard.jax_utils.pytrees import count_bytes
from tests.agents.helpers import KEY, build_agent, make_run_spec, resolve_config


def test_equal_configs_give_equal_agents_so_that_compiled_code_is_shared():
    assert build_agent(CN(hidden=(4,))) == build_agent(CN(hidden=[4]))
    assert build_agent(CN(hidden=(4,))) != build_agent(CN(hidden=(5,)))


def test_the_parts_depend_on_the_stored_options_and_not_on_the_weight_schedule():
    config = resolve_config(CN(), steps=120_000, has_external_weights=True)
    first, second = (
        build_agent(config, steps=120_000, has_external_weights=value) for value in (False, True)
    )
    assert first.explorer.strategy == second.explorer.strategy
    for name in ("exploration_schedule", "loss_schedule", "update_schedule", "early_update_boost"):
        assert getattr(first, name) == getattr(second, name)


@pytest.mark.parametrize(
    ("config", "expected"),
    [(CN(rehearsal=0), True), (CN(rehearsal=0, adaptive_loss=False), False), (CN.paper(), False)],
)
def test_trajectories_are_recorded_only_if_an_option_uses_them(config, expected):
    assert build_agent(config).explorer.records_trajectories == expected


def test_an_unresolved_config_is_rejected():
    with pytest.raises(ValueError, match="resolve_defaults"):
        registry.build_agent(CN(), make_run_spec())


def test_the_paper_preset_updates_on_images_and_stores_each_frame_once_as_bytes():
    agent = build_agent(MN.paper(), observation_shape=(60, 60, 3))
    state = jax.eval_shape(agent.init, KEY)
    updated, _ = jax.eval_shape(agent.update, state, KEY)
    assert [x.shape for x in jax.tree.leaves(updated)] == [x.shape for x in jax.tree.leaves(state)]
    frame_bytes = 100_000 * 48 * 48 * 3
    assert frame_bytes < count_bytes(state) < 1.15 * frame_bytes
