import dataclasses
import json
import pickle
import random
from contextlib import suppress
from typing import get_type_hints

import pytest
from msgspec import inspect

from steelyard import CN, SteelyardError
from steelyard.agents import registry
from steelyard.agents.base import AgentConfig
from tests.agents.helpers import build_agent, make_run_spec


def sample_value(type_info, generator):
    match type_info:
        case inspect.UnionType():
            return sample_value(generator.choice(type_info.types), generator)
        case inspect.NoneType():
            return None
        case inspect.BoolType():
            return generator.random() < 0.5
        case inspect.LiteralType():
            return generator.choice(type_info.values)
        case inspect.IntType():
            return generator.choice([type_info.ge, type_info.le])
        case inspect.FloatType():
            low, high = type_info.ge or type_info.gt or 0, type_info.le or type_info.lt
            return generator.choice([low, high, generator.uniform(low, high)])
        case inspect.VarTupleType():
            return [
                sample_value(type_info.item_type, generator) for _ in range(generator.randrange(4))
            ]
    raise NotImplementedError(type_info)


def sample_configs(config_class, generator):
    """The default and every preset, then random valid changes to each of them."""
    hints = get_type_hints(config_class, include_extras=True)
    names = [field.name for field in dataclasses.fields(config_class)]
    for preset in ("__call__", "paper", "online"):
        if hasattr(config_class, preset):
            yield (config := getattr(config_class, preset)())
            for name in generator.sample(names, len(names)):
                with suppress(SteelyardError):
                    value = sample_value(inspect.type_info(hints[name]), generator)
                    yield (config := config.replace(**{name: value}))


@pytest.mark.parametrize("name", registry.AGENT_NAMES)
def test_every_config_round_trips_through_json_and_pickle(name):
    config_class = registry.get_config_class(name)
    run_spec = make_run_spec(config_class.action_type, steps=1000)
    configs = list(sample_configs(config_class, random.Random(0)))
    assert len(set(configs)) > 10
    for config in configs.copy():
        with suppress(SteelyardError):
            configs.append(config.resolve_defaults(run_spec))
    for config in configs:
        stored = json.loads(json.dumps(registry.config_to_json(config), allow_nan=False))
        assert list(stored["options"]) == [field.name for field in dataclasses.fields(config)]
        for restored in (registry.config_from_json(stored), pickle.loads(pickle.dumps(config))):
            assert (restored, restored.default_gamma) == (config, config.default_gamma)


@pytest.mark.parametrize(
    ("name", "is_discrete", "message"), [("cnn", True, "'cn'"), ("cn", False, "cac, ppo, rc-adp")]
)
def test_an_unknown_or_unsuitable_agent_is_rejected(name, is_discrete, message):
    with pytest.raises(SteelyardError, match=message):
        registry.make_config(name, is_discrete)


def test_a_config_subclass_inherits_the_factory_of_its_base():
    class ActiveOnly(CN):
        weight_sources = ("active",)

    assert build_agent(ActiveOnly()).sampler.weight_sources == ("active",)


def test_a_config_without_a_factory_is_rejected():
    with pytest.raises(SteelyardError, match="register_agent"):
        registry.build_agent(AgentConfig(), make_run_spec())


def test_a_subclass_that_could_not_be_loaded_is_not_stored():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Extended(CN):
        extra: int = 1

    with pytest.raises(SteelyardError, match=r"no options \['extra'\]"):
        registry.config_to_json(Extended())
