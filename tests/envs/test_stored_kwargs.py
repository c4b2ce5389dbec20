import json
import math
import random
from pathlib import Path

import numpy as np
import pytest

from steelyard.envs.factory import EnvFactory
from steelyard.envs.stored_kwargs import StoredKwargs, describe_kwargs
from tests.envs.fakes import ScriptedEnv


def store(**env_kwargs):
    text = json.dumps(
        describe_kwargs(EnvFactory(ScriptedEnv, env_kwargs)).to_json(), allow_nan=False
    )
    return StoredKwargs.from_json(json.loads(text))


def sample_value(generator, depth=3):
    if not depth or generator.random() < 0.3:
        return generator.choice([None, True, 0, -7, 0.1, 1.0, math.inf, -math.inf, math.nan])
    items = [sample_value(generator, depth - 1) for _ in range(generator.randrange(3))]
    return generator.choice([items, tuple(items), dict(zip(("tuple", "b"), items, strict=False))])


def test_stored_values_keep_their_types():
    generator = random.Random(0)
    for value in (sample_value(generator) for _ in range(200)):
        stored = store(value=value)
        assert repr(stored.decode_values()) == repr({"value": value})
        assert stored.list_differences(store(value=value)) == []


@pytest.mark.parametrize(
    "value", ["secret", [1, "secret"], {"a/secret": 1}, Path("secret"), np.ones(3), [0.5] * 5000]
)
def test_other_values_are_stored_as_digests(value):
    stored = store(value=value)
    assert (stored.kwargs, list(stored.kwarg_digests)) == ({}, ["value"])
    assert "secret" not in repr(stored)


def test_differences_ignore_types_that_the_command_line_lacks():
    stored = store(size=(1, np.int64(2)), path=Path("a.csv"), token="a", old=1)
    other = store(size=[1, 2], path="a.csv", token="b", new=None)
    assert sorted(stored.list_differences(other)) == ["new", "old", "token"]


@pytest.mark.parametrize("value", ["os:getcwd", ["x"], {"a/b": 1}, {"tuple()": "ab"}])
def test_stored_text_is_never_decoded(value):
    with pytest.raises(ValueError, match="only numbers"):
        StoredKwargs({"rules": value}).decode_values()
