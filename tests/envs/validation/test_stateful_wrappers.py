import gymnasium
import pytest
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TimeLimit
from mo_gymnasium.wrappers import MONormalizeReward

from steelyard.envs.factory import EnvFactory
from steelyard.envs.validation.preflight import prepare_new_run
from steelyard.errors import SteelyardError
from tests.envs.fakes import make_declared_env


class Whiten(NormalizeObservation):
    pass


class CenterObservation(gymnasium.ObservationWrapper):
    def __init__(self, env, rate=0.1, factor=1):
        super().__init__(env)
        self.mean, self.rate, self.factor, self.log = 0, rate, factor, []

    def observation(self, observation):
        self.mean += self.rate * (observation - self.mean)
        self.log.append(1)
        return observation - self.factor * self.mean


class ScaledByDay(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.day, self.scale = 0, 0.5

    def observation(self, observation):
        self.day += 1
        return observation * self.scale * self.day


def freeze_statistics(wrapper):
    wrapper.update_running_mean = False
    return wrapper


@pytest.mark.parametrize(
    ("wrap", "name"),
    [
        (NormalizeObservation, "NormalizeObservation"),
        (NormalizeReward, "NormalizeReward"),
        (lambda env: MONormalizeReward(env, 1), "MONormalizeReward"),
        (lambda env: freeze_statistics(NormalizeReward(Whiten(env))), "Whiten .a NormalizeObs"),
        (CenterObservation, "CenterObservation"),
    ],
)
def test_running_statistics_are_rejected_for_new_runs_only(wrap, name):
    factory = EnvFactory(lambda: TimeLimit(wrap(make_declared_env()), 5))
    assert len(factory.infer_spaces().objectives) == 2
    with pytest.raises(SteelyardError, match=f"wrapper {name}"):
        prepare_new_run(factory)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: freeze_statistics(NormalizeObservation(env)),
        lambda env: CenterObservation(env, rate=0),
        lambda env: CenterObservation(env, factor=0),
        ScaledByDay,
    ],
)
def test_fixed_or_unused_statistics_are_accepted(wrap):
    prepare_new_run(EnvFactory(wrap(make_declared_env())))


def test_probing_restores_a_wrappers_state():
    env = CenterObservation(make_declared_env(), factor=0)
    log = env.log
    prepare_new_run(EnvFactory(env))
    assert env.log is log
    assert (log, env.mean.tolist()) == ([1], [0, 0])
