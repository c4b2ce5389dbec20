import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import subjaxprs

from steelyard.errors import SteelyardError
from steelyard.training import chunk_length, seed_batch
from steelyard.training.seed_batch import BatchAbortedError, SeedBatch
from tests.fakes import (
    JaxBandit,
    assert_same_arrays,
    make_gymnasium_factory,
    make_jax_factory,
    make_trainer,
    run_to_completion,
)

STEPS = 602


@dataclass(frozen=True)
class FaultyBandit(JaxBandit):
    """An instance gives NaN rewards if its `quality` is low, and otherwise rarely."""

    def create(self, key):
        return jnp.int32(0), jax.random.uniform(key)

    def reset(self, previous, key):
        episode_step, observation = super().reset(None, key)
        return (episode_step, previous[1]), observation

    def step(self, state, action, key):
        episode_step, quality = state
        outcome = super().step(episode_step, action, key)
        is_invalid = (quality < 0.12) | (outcome.observation[1] < 0.002)
        reward = jnp.where(is_invalid, jnp.nan, outcome.reward)
        return outcome._replace(state=(outcome.state, quality), reward=reward)


ENV = make_jax_factory(FaultyBandit(time_limit=9, noise=0.1, termination_probability=0.1))
SEEDS = range(7)


def create_trainer(seed, restored=None):
    return make_trainer(ENV, STEPS, seed=seed, restored=restored, on_policy=True, capacity=160)


def train_seed(results, seed, restored=None):
    trainer = create_trainer(seed, restored)
    try:
        episodes = run_to_completion(trainer)._asdict()
    except SteelyardError as error:
        episodes = {"error": np.array(str(error))}
    results[seed] = trainer.get_checkpoint_arrays(), episodes


def assert_close_arrays(first, second):
    assert first.keys() == second.keys()
    for name, array in first.items():
        if array.dtype.kind == "f":
            np.testing.assert_allclose(array, second[name], 1e-5, 1e-6, err_msg=name, strict=True)
        else:
            assert_same_arrays({name: array}, {name: second[name]})


@pytest.fixture(scope="module")
def separate_results():
    results = {}
    for seed in SEEDS:
        train_seed(results, seed)
    return results


@pytest.fixture(scope="module")
def batch():
    """One batch for several tests, which therefore share its program."""
    batch = SeedBatch()
    batch.size = 4
    return batch


def test_each_seed_equals_its_separate_run_despite_non_finite_values(batch, separate_results):
    results = {}
    batch.run([functools.partial(train_seed, results, seed) for seed in SEEDS], lambda: False)
    for seed in SEEDS:
        for actual, expected in zip(results[seed], separate_results[seed], strict=True):
            assert_close_arrays(actual, expected)
    outcomes = {
        "failed" if "error" in episodes else bool(arrays["counters/dropped_episode_count"])
        for arrays, episodes in results.values()
    }
    assert outcomes == {"failed", True, False}


@pytest.mark.slow
def test_runs_resumed_at_different_steps_equal_their_separate_runs(
    batch, separate_results, monkeypatch
):
    monkeypatch.setattr(chunk_length, "_TARGET_CHUNK_SECONDS", 0)
    seeds = [seed for seed in SEEDS if "error" not in separate_results[seed][1]][:3]
    results, functions = {}, []
    for chunk_count, seed in enumerate(seeds):
        trainer = create_trainer(seed)
        for _ in range(7 * chunk_count):
            trainer.advance()
        restored = trainer.get_checkpoint_arrays()
        functions.append(functools.partial(train_seed, results, seed, restored))
    batch.run(functions, lambda: False)
    for seed in seeds:
        assert_close_arrays(results[seed][0], separate_results[seed][0])


def test_a_stop_leaves_each_run_in_a_valid_state(batch, separate_results):
    seed = next(seed for seed in SEEDS if "error" not in separate_results[seed][1])
    trainers = []

    def train():
        trainers.append(create_trainer(seed))
        run_to_completion(trainers[-1])

    batch.run([train] * 5, lambda: bool(trainers) and trainers[0].step > 0)
    assert len(trainers) == batch.size
    results = {}
    train_seed(results, seed, trainers[-1].get_checkpoint_arrays())
    ignored = {"counters/failure_count": np.array(0)}
    assert_close_arrays(results[seed][0] | ignored, separate_results[seed][0] | ignored)


def test_no_condition_of_the_loop_is_batched(monkeypatch):
    """`vmap` would turn such a loop into a selection over its whole state, in every step."""

    def list_condition_shapes(jaxpr):
        loops = [equation for equation in jaxpr.eqns if equation.primitive.name == "while"]
        shapes = [loop.params["cond_jaxpr"].out_avals[0].shape for loop in loops]
        return shapes + [shape for sub in subjaxprs(jaxpr) for shape in list_condition_shapes(sub)]

    shapes = []

    def trace_loop(request, size):
        inputs = jax.tree.map(lambda leaf: np.stack([leaf] * size), request.inputs)
        scalars = request.loop.get_scalars(request.chunk_range)
        traced = request.loop.jit_for_seeds()._jitted.trace(inputs, *scalars)
        shapes.extend(list_condition_shapes(traced.jaxpr))
        raise NotImplementedError

    monkeypatch.setattr(seed_batch, "_compile_loop", trace_loop)
    with pytest.raises(NotImplementedError):
        SeedBatch().run([functools.partial(train_seed, {}, 0)] * 2, lambda: False)
    assert shapes == [()] * 5  # The main loop, reset, invalid rows, observe and update.


@pytest.mark.parametrize(("free_gigabytes", "expected"), [(100, 10), (14, 5), (8, 4), (1, 1)])
def test_seeds_are_divided_equally_to_fit_in_memory(free_gigabytes, expected, monkeypatch):
    monkeypatch.setattr(seed_batch, "_get_free_memory", lambda: free_gigabytes * 1e9)
    monkeypatch.setattr(seed_batch, "_compile_loop", lambda request, size: size)
    monkeypatch.setattr(seed_batch, "_count_program_bytes", lambda size: size * 1e9)
    batch = SeedBatch()
    batch.run([functools.partial(train_seed, {}, 0)] * 10, lambda: batch.size > 0)
    assert batch.size == expected


@pytest.mark.parametrize(
    ("env", "on_policy"), [(ENV, False), (make_gymnasium_factory(JaxBandit()), True)]
)
def test_other_runs_are_rejected_before_their_first_step(env, on_policy):
    with pytest.raises(BatchAbortedError):
        SeedBatch().run([lambda: make_trainer(env, STEPS, on_policy=on_policy)], lambda: False)
