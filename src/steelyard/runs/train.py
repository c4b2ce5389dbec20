"""Start a run."""

import dataclasses
import functools
import inspect
import platform
from collections.abc import Mapping
from contextlib import closing, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any

from steelyard.agents import registry
from steelyard.agents.base import AgentConfig
from steelyard.agents.ppo.config import PPO
from steelyard.envs.factory import EnvFactory
from steelyard.envs.validation.preflight import prepare_new_run
from steelyard.errors import SteelyardError, make_unknown_name_error
from steelyard.objectives import ObjectivesArgument
from steelyard.policy.policy import Policy
from steelyard.policy.validation import require_factored_action_support
from steelyard.preferences.parsing import make_schedule, make_spec_absolute
from steelyard.runs.config import NumericArguments, RunConfig
from steelyard.runs.default_agent import choose_agent
from steelyard.runs.env_changes import compute_env_digests, serialize_env
from steelyard.runs.executor import RunExecutor
from steelyard.runs.progress import Callback
from steelyard.runs.random_play import run_random_play
from steelyard.runs.result import Run
from steelyard.storage.run_directory import RunDirectory, RunSettings
from steelyard.training.initial_policy import InitialPolicy

_PACKAGES = ("steelyard", "jax", "jaxlib", "equinox", "optax", "numpy", "gymnasium", "mo-gymnasium")


def train(
    env: Any,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    agent: str | AgentConfig | None = None,
    steps: int | None = None,
    gamma: float | None = None,
    seed: int = 0,
    weights: Any = None,
    objectives: ObjectivesArgument | None = None,
    initial_policy: Policy | str | Path | None = None,
    baselines: Mapping[str, Any] | None = None,
    evaluation_budget: int | None = None,
    out: str | Path | None = None,
    memory: bool = False,
    copies: int | None = None,
    workers: int | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    tensorboard: bool = False,
    evaluate: bool = True,
    report: bool = True,
    **agent_options: Any,
) -> Run:
    """Train one policy for all weights, and measure its front.

    Args:
        env: A Gymnasium id, an instance, or a function that creates one.
        env_kwargs: Keyword arguments for the id, class or function.
        agent: A name or a config object; by default chosen from the spaces and `steps`.
        steps: Environment steps summed over all environment instances; each agent has a default.
        gamma: The discount factor, from 0 to 1; each agent has a default.
        seed: The same seed gives the same run.
        weights: The schedule of weights to train on; random by default.
        objectives: A name or an `Objective` for each component of the reward, and an `Objective`
            with `info_key` for each quantity in `info`.
        initial_policy: A `Policy` or a run directory to continue from. It sets the defaults of
            `agent`, its architecture, `gamma` and `objectives`.
        baselines: Controllers to compare the policy with, by name: each is a function from an
            observation to an action, or "file.py:callable".
        evaluation_budget: The maximum number of steps for all evaluation, baselines included.
        out: A new or empty directory for the run. Without one, nothing is written.
        memory: Add a recurrent reservoir to the agent, for partially observable tasks.
        copies: The number of parallel environments (`num_envs`), which is also the maximum
            number of instances open at once.
        workers: The number of subprocesses that step the environments; 0 uses this process. By
            default `ppo` uses them where that is faster, unless there is a `callback`.
        callback: Called with a `Progress` about 100 times a run; returning True stops training.
        progress: Show progress and a summary on stderr.
        tensorboard: Write TensorBoard logs under `out`.
        evaluate: End with calibration and evaluation, which give `Run.front`.
        report: After evaluating, write the front's figure and the HTML report under `out`.
        agent_options: Fields of the agent's config.
    """
    arguments = NumericArguments.parse(
        steps=steps, gamma=gamma, seed=seed, copies=copies, workers=workers
    )
    run_directory = None if out is None else RunDirectory(out)
    weights = make_spec_absolute(weights)
    executor = RunExecutor(
        run_directory,
        arguments.workers,
        callback,
        progress,
        tensorboard,
        evaluate,
        report,
        baselines=baselines,
        evaluation_budget=evaluation_budget,
    )
    if run_directory:
        run_directory.require_unused()
    initial, gamma = None, arguments.gamma
    if initial_policy is not None:
        initial, gamma = InitialPolicy.load(initial_policy).resolve_gamma(gamma)

    with executor.attach_policy_to_errors(), closing(EnvFactory(env, env_kwargs)) as env_factory:
        env_json = serialize_env(env_factory) if run_directory else {}
        options = {**agent_options, "memory": memory} if memory else agent_options
        if initial:
            with initial.inherit_objectives(objectives) as objectives:
                spaces = prepare_new_run(env_factory, objectives)
            spaces, agent = initial.match_spaces(spaces), initial.inherit_config(agent, options)
        else:
            spaces = prepare_new_run(env_factory, objectives)
        with env_factory.enter_initial_directory():
            schedule = make_schedule(weights, spaces.objectives, arguments.seed)
        get_random_play = functools.cache(
            lambda: run_random_play(env_factory, spaces, arguments.steps or PPO.default_steps)
        )
        if agent is None:
            agent = choose_agent(
                get_random_play, spaces, arguments.steps, options, not schedule.is_scaled
            )
        require_factored_action_support(agent, spaces)
        agent_config = _make_agent_config(agent, spaces.is_discrete, options)
        steps = arguments.steps or agent_config.default_steps
        default_gamma, default_num_envs = agent_config.choose_run_defaults(
            steps, lambda: get_random_play().mean_length
        )
        run_spec = spaces.make_run_spec(
            gamma=default_gamma if gamma is None else gamma,
            num_envs=_resolve_num_envs(arguments.copies, env_factory, default_num_envs),
            steps=steps,
            has_external_weights=not schedule.is_scaled,
            warm_start=initial.warm_start if initial else None,
        )
        run_config = RunConfig(
            env_factory,
            spaces,
            agent_config.resolve_defaults(run_spec),
            run_spec,
            schedule,
            arguments.seed,
            initial.to_arrays() if initial else None,
        )
        with (
            run_directory.create_run(
                _make_settings(run_config, env_json),
                schedule.to_arrays(),
                run_config.initial_params,
            )
            if run_directory
            else nullcontext()
        ):
            try:
                return executor.run(run_config)
            except Exception:
                if run_directory and not executor.has_trained:
                    run_directory.discard_run()
                raise


def _make_agent_config(agent: Any, is_discrete: bool, options: dict[str, Any]) -> AgentConfig:
    agent_config = registry.make_config(agent, is_discrete)
    fields = [field.name for field in dataclasses.fields(agent_config)]
    if "memory" in options and "memory" not in fields:
        raise SteelyardError(
            f"{agent_config.name} has no memory option. Leave it out, or use cn, cac or ppo."
        )
    # A misspelled parameter of `train` arrives in `agent_options`.
    train_parameters = inspect.getfullargspec(train).kwonlyargs
    for name in options.keys() - fields:
        raise make_unknown_name_error(
            f"{agent_config.name} option", name, dict.fromkeys(fields + train_parameters)
        )
    return agent_config.replace(**options)


def _resolve_num_envs(requested: int | None, env_factory: EnvFactory, default: int) -> int:
    env_factory.check_vector_num_envs(requested)
    num_envs = env_factory.get_max_num_envs(requested or default)
    if requested not in (None, num_envs):
        raise SteelyardError(
            f"copies={requested} needs an id, or a function that creates the environment: "
            "an instance is never cloned."
        )
    return num_envs


def _make_settings(run_config: RunConfig, env_json: dict[str, Any]) -> RunSettings:
    agent = registry.config_to_json(run_config.agent_config)
    settings = RunSettings(
        agent=agent["name"],
        options=agent["options"],
        env=run_config.env_factory.label,
        env_factory=env_json,
        env_digests=compute_env_digests(run_config.env_factory),
        env_changes=[],
        gamma=run_config.run_spec.gamma,
        seed=run_config.seed,
        steps=run_config.steps,
        num_envs=run_config.run_spec.num_envs,
        objectives=list(run_config.spaces.objectives),
        spaces=run_config.spaces.to_json(),
        schedule=run_config.schedule.to_json(),
        has_external_weights=run_config.run_spec.has_external_weights,
        has_regret=run_config.reference_returns is not None,
        has_totals=True,
        versions={
            "python": platform.python_version(),
            **{package: version(package) for package in _PACKAGES},
        },
    )
    if warm_start := run_config.run_spec.warm_start:
        settings["warm_start"] = warm_start
    return settings
