from steelyard import CN
from tests.agents.helpers import resolve_config


def test_a_short_run_has_more_updates_per_step():
    short, long = (resolve_config(CN(), steps=steps) for steps in (20_000, 300_000))
    assert short.updates_per_step > 2 * long.updates_per_step


def test_a_buffer_that_can_fill_is_diverse():
    configs = [resolve_config(CN(), steps=steps) for steps in (300_000, 5_000_000, None)]
    assert [config.diverse for config in configs] == [False, True, True]


def test_under_external_weights_the_transient_grows_as_the_root_of_the_run_length():
    short, long = (
        resolve_config(CN(), steps=steps, has_external_weights=True) for steps in (120_000, 480_000)
    )
    assert long.exploration_speedup == 2 * short.exploration_speedup
    assert long.normalization_fraction == short.normalization_fraction / 2
    assert resolve_config(CN(), steps=480_000).normalization_fraction == 0.5
