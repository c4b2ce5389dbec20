import functools
from contextlib import closing

import pytest

from steelyard.envs.factory import EnvFactory
from steelyard.envs.pool import EnvPool
from steelyard.errors import SteelyardError
from tests.envs.fakes import ScriptedEnv, make_licensed_class


@pytest.mark.parametrize("num_envs", [1, 3])
def test_successive_pools_reuse_at_most_num_envs_instances(num_envs):
    licensed, created = make_licensed_class(99), []
    factory = EnvFactory(lambda: created.append(licensed()) or created[-1])
    spaces = factory.infer_spaces()
    assert (factory.is_replicable, factory.compiled) == (True, None)
    assert factory.get_max_num_envs(num_envs) == num_envs
    for _ in range(2):
        EnvPool(EnvFactory(factory), spaces, num_envs).close()
    assert [env.close_count for env in created] == [0] * num_envs
    factory.close()
    assert [env.close_count for env in created] == [1] * num_envs
    assert factory.first_instance is created[num_envs]
    assert licensed.peak_count == num_envs


@pytest.mark.parametrize("workers", [0, 1])
def test_a_failing_constructor_reports_the_supported_instance_count(workers):
    licensed = make_licensed_class(3)
    factory = EnvFactory(licensed)
    with pytest.raises(SteelyardError, match=r"no license is free\. Use copies=3"):
        EnvPool(factory, factory.infer_spaces(), 5, workers)
    assert licensed.open_count == 0


def test_no_instance_is_open_in_the_parent_while_workers_run():
    licensed = make_licensed_class(1)
    with (
        closing(EnvFactory(licensed)) as factory,
        EnvPool(factory, factory.infer_spaces(), 1, workers=1),
    ):
        assert len(factory.infer_spaces().objectives) == 2
        assert (factory.time_limit, factory.first_instance.close_count, licensed.open_count) == (
            None,
            1,
            0,
        )


def make_lazy_singleton():
    env = None

    def get_env():
        nonlocal env
        env = env or ScriptedEnv()
        return env

    return get_env


@pytest.mark.parametrize("num_envs", [1, 4])
@pytest.mark.parametrize(
    "make_function", [make_lazy_singleton, lambda: functools.cache(ScriptedEnv)]
)
def test_an_instance_that_the_function_caches_is_not_closed(make_function, num_envs):
    function = make_function()
    with closing(EnvFactory(function)) as factory:
        factory.infer_spaces()
        assert factory.get_max_num_envs(num_envs) == 1
    assert function().close_count == 0
