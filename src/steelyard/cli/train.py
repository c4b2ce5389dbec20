"""Commands that prepare and run training: check, agents, train and resume."""

import dataclasses
import inspect
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import steelyard
from steelyard.cli import arguments
from steelyard.cli.arguments import (
    BaselineOption,
    EnvArgument,
    EnvKwargOption,
    EnvOption,
    EvaluationBudgetOption,
    GammaOption,
    JsonOption,
    ObjectiveOption,
    ObjectivesOption,
    RunDirectoryArgument,
    ScheduleOption,
    SeedOption,
    StepsOption,
    TensorBoardOption,
    WorkersOption,
)
from steelyard.cli.output import guard_env_access, print_json, print_text, redirect_stdout_to_stderr
from steelyard.errors import SteelyardError

if TYPE_CHECKING:
    from steelyard.runs.result import Run


def train(
    env: EnvArgument,
    agent: Annotated[
        str | None,
        Option(metavar="A", help="By default chosen from the task and steps; see `agents`."),
    ] = None,
    steps: StepsOption = None,
    gamma: GammaOption = None,
    seed: SeedOption = 0,
    weights: ScheduleOption = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A new directory; by default one under runs/.")
    ] = None,
    env_kwargs: EnvKwargOption = None,
    objectives: ObjectivesOption = None,
    objective_descriptions: ObjectiveOption = None,
    initial_policy: Annotated[
        Path | None, Option(metavar="DIR", help="A run whose policy is the starting point.")
    ] = None,
    baselines: BaselineOption = None,
    evaluation_budget: EvaluationBudgetOption = None,
    memory: Annotated[bool, Option("--memory", help="Add a recurrent reservoir.")] = False,
    copies: Annotated[
        int | None, Option(metavar="N", help="The number of parallel environments.")
    ] = None,
    workers: WorkersOption = None,
    tensorboard: TensorBoardOption = False,
    option_assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="OPTION=VALUE", help="One of the agent's options; repeatable."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train one policy for all weights, and measure its front."""
    from steelyard.storage.run_directory import RunDirectory

    options = arguments.parse_agent_options(option_assignments or [])
    memory = options.pop("memory", memory)
    for name in options.keys() & inspect.signature(steelyard.train).parameters.keys():
        raise SteelyardError(f"--set is for the agent's options; for {name}, see train --help.")
    run_directory = RunDirectory(out) if out else RunDirectory.create_numbered(Path("runs"), env)
    run_path = run_directory.display_path
    if out is None:
        print_text(f"Saving in {run_path}", sys.stderr)
    try:
        with redirect_stdout_to_stderr():
            run = steelyard.train(
                env,
                agent=agent,
                steps=steps,
                gamma=gamma,
                seed=seed,
                weights=weights,
                env_kwargs=arguments.parse_env_kwargs(env_kwargs),
                objectives=arguments.parse_objectives(objectives, objective_descriptions),
                initial_policy=initial_policy,
                baselines=arguments.parse_baseline_options(baselines),
                evaluation_budget=evaluation_budget,
                out=run_path,
                memory=memory,
                copies=copies,
                workers=workers,
                tensorboard=tensorboard,
                **options,
            )
    finally:
        if out is None:
            with suppress(OSError):  # Succeeds only if the run failed to start.
                run_directory.path.rmdir()
    if as_json:
        _print_run_json(run)


def resume(
    context: typer.Context,
    run_path: RunDirectoryArgument,
    steps: Annotated[int | None, Option(metavar="N", help="The new total.")] = None,
    env: EnvOption = None,
    env_kwargs: EnvKwargOption = None,
    baselines: BaselineOption = None,
    evaluation_budget: EvaluationBudgetOption = None,
    workers: WorkersOption = None,
    tensorboard: TensorBoardOption = False,
    as_json: JsonOption = False,
) -> None:
    """Continue a run from its last checkpoint, or extend it."""
    with guard_env_access(context, run_path):
        run = steelyard.resume(
            run_path,
            steps,
            env,
            env_kwargs=arguments.parse_env_kwargs(env_kwargs),
            baselines=arguments.parse_baseline_options(baselines),
            evaluation_budget=evaluation_budget,
            workers=workers,
            tensorboard=tensorboard,
        )
    if as_json:
        _print_run_json(run)


def _print_run_json(run: Run) -> None:
    names = ("steps", "evaluation_steps", "dropped_episodes", "seconds")
    counts = {name: getattr(run, name) for name in names}
    diagnosis = run.diagnosis
    results = {
        "front": run.front and run.front.summary(),
        "diagnosis": diagnosis and diagnosis.to_json() | {"next_command": diagnosis.next_command},
        "baselines": {name: baseline.to_json() for name, baseline in run.baselines.items()},
    }
    print_json({"out": str(run.out), **counts, **results})


def check(
    env: EnvArgument,
    env_kwargs: EnvKwargOption = None,
    objectives: ObjectivesOption = None,
    objective_descriptions: ObjectiveOption = None,
) -> None:
    """Validate an environment before training on it."""
    specs = arguments.parse_objectives(objectives, objective_descriptions)
    print_text(steelyard.check(env, specs, env_kwargs=arguments.parse_env_kwargs(env_kwargs)))


def agents(name: Annotated[str | None, Argument(metavar="[AGENT]")] = None) -> None:
    """List the agents, or one agent's options for --set."""
    from steelyard.agents import registry
    from steelyard.formatting import format_text_table

    if name is None:
        configs = map(registry.get_config_class, registry.AGENT_NAMES)
        rows = [["agent", "actions", "gamma", "steps"]] + [
            [
                config.name,
                config.action_type,
                f"{config.default_gamma:g}",
                f"{config.default_steps:,}",
            ]
            for config in configs
        ]
    else:
        defaults = dataclasses.asdict(registry.get_config_class(name)())
        rows = [["option", "default"]] + [
            [option, "chosen from the task" if value is None else json.dumps(value)]
            for option, value in defaults.items()
        ]
    print_text(format_text_table(rows))
