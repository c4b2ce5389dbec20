import dataclasses

import pytest

from steelyard import CN, SteelyardError
from tests.agents.helpers import resolve_config


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hiden": (8,)}, "'hidden'"),
        ({"stored_policies": 2}, "stored_policies"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"hidden": ()}, "hidden"),
        ({"archive_size": 1}, "archive_size"),
        ({"memory_size": 64}, "memory=True"),
        ({"update_rule": "paper", "segment": 4}, "segment=1"),
        ({"update_rule": "paper", "segment": 1, "weight_decay": 0.1}, "no weight decay"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(SteelyardError, match=message):
        CN(**options)


def test_the_paper_preset_has_the_published_constants():
    preset = CN.paper()
    assert (preset.final_exploration, preset.exploration_share) == (0.05, 0.1)
    assert (preset.learning_rate, preset.batch_size, preset.updates_per_step) == (0.02, 64, 0.25)
    assert preset.target_period / preset.updates_per_step == pytest.approx(150, abs=2)
    assert resolve_config(preset).weight_decay is None


@pytest.mark.parametrize("run", [{"steps": 20_000, "has_external_weights": True}, {"steps": None}])
def test_an_online_run_has_a_slower_target_and_keeps_its_learning_rate_and_traces(run):
    online, offline = resolve_config(CN(), **run), resolve_config(CN(), steps=20_000)
    assert online.target_rate < offline.target_rate
    assert online.final_rate_share > offline.final_rate_share
    assert (online.final_stray_decay, offline.final_stray_decay) == (online.stray_decay, 0)


def test_explicit_zeros_are_not_replaced_by_defaults():
    options = {"final_rate_share": 0, "weight_decay": 0, "explore_then_commit": False}
    config = resolve_config(CN(**options), has_external_weights=True)
    assert {name: getattr(config, name) for name in options} == options


@pytest.mark.parametrize("name", ["rehearsal", "holding"])
def test_disabling_an_option_changes_no_other(name):
    run = {"steps": 120_000, "has_external_weights": True}
    expected = resolve_config(CN(), **run).replace(**{name: 0})
    assert resolve_config(CN(**{name: 0}), **run) == expected


def test_an_extended_run_keeps_every_resolved_option():
    config = resolve_config(CN(), steps=20_000)
    assert resolve_config(config, steps=2_000_000, has_external_weights=True) == config
    unset = {name for name, value in dataclasses.asdict(config).items() if value is None}
    assert unset == {"memory_size", "action_gap"}
