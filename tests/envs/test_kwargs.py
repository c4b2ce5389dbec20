import pytest

from steelyard import SteelyardError
from steelyard.envs.factory import EnvFactory
from steelyard.envs.fingerprint.digest import compute_fingerprint
from tests.envs.fakes import ScriptedEnv


def make_boiler(rooms, fuel="gas"):
    return ScriptedEnv(rooms=rooms, fuel=fuel)


def test_kwargs_reach_ids_classes_functions_and_named_functions():
    factory = EnvFactory("Pendulum-v1", {"g": 3.7, "max_episode_steps": 7})
    assert (factory.first_instance.unwrapped.g, factory.time_limit) == (3.7, 7)
    for env in (ScriptedEnv, make_boiler, f"{__name__}:make_boiler", f"{__file__}:make_boiler"):
        assert EnvFactory(env, {"rooms": 4}).first_instance.rooms == 4


@pytest.mark.parametrize(
    ("env", "env_kwargs", "message"),
    [
        (ScriptedEnv(), {"rooms": 4}, "existing instance"),
        (make_boiler, {"room": "secret"}, "of make_boiler 'room'. Did you mean 'rooms'"),
        (make_boiler, {"fuel": "secret"}, "missing a required argument: 'rooms'"),
        (lambda: ScriptedEnv(), {"rooms": 4}, "takes no keyword arguments"),
        ("Pendulum-v1", {"render_mod": "secret"}, "Did you mean 'render_mode'"),
        (make_boiler, ["secret"], "must be a dict"),
    ],
)
def test_invalid_kwargs_are_rejected_without_showing_values(env, env_kwargs, message):
    with pytest.raises(SteelyardError, match=message) as error_info:
        EnvFactory(env, env_kwargs).get_open_instance()
    assert "secret" not in str(error_info.value)


def test_kwargs_are_part_of_the_fingerprint():
    digests = [compute_fingerprint(EnvFactory(make_boiler, {"rooms": n})).digest for n in (1, 1, 2)]
    assert digests[0] == digests[1] != digests[2]
