"""Commands that use a stored run: evaluate, pick, report, animate and export."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import steelyard
from steelyard.cli import arguments
from steelyard.cli.arguments import (
    BaselineOption,
    EnvKwargOption,
    EnvOption,
    GammaOption,
    JsonOption,
    RunDirectoryArgument,
    SeedOption,
    WorkersOption,
)
from steelyard.cli.output import guard_env_access, print_json, print_text

_MaxEnvsOption = Annotated[
    int | None,
    Option(metavar="N", help="The maximum number of open environments; by default as in training."),
]


def evaluate(
    context: typer.Context,
    run_path: RunDirectoryArgument,
    env: EnvOption = None,
    env_kwarg: EnvKwargOption = None,
    gamma: GammaOption = None,
    episodes: Annotated[int | None, Option(metavar="N", help="Episodes for each weight.")] = None,
    budget: Annotated[
        int | None, Option(metavar="N", help="The maximum steps, baselines included.")
    ] = None,
    baseline: BaselineOption = None,
    seed: SeedOption = 0,
    workers: WorkersOption = None,
    copies: _MaxEnvsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure a run's front on fresh episodes. It is stored only if the run has no totals yet."""
    from steelyard.runs import summary
    from steelyard.runs.evaluation import evaluate_run
    from steelyard.storage.run_directory import RunDirectory

    with guard_env_access(context, run_path):
        front = evaluate_run(
            RunDirectory(run_path),
            env,
            gamma,
            episodes,
            seed,
            workers or 0,
            copies,
            env_kwargs=arguments.parse_env_kwargs(env_kwarg),
            budget=budget,
            baselines=arguments.parse_baseline_options(baseline),
        )
    if as_json:
        print_json({**front.summary(), "front": front.to_json()})
    else:
        print_text(summary.format_front_summary(front))
        print_text(f"Evaluation took {front.evaluation_steps:,} steps.")


def pick(
    context: typer.Context,
    run_path: RunDirectoryArgument,
    maximize: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="An objective; repeat as NAME=WEIGHT for a sum. With no goal, the best balance.",
        ),
    ] = None,
    minimize: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Likewise; with --maximize, it is subtracted."),
    ] = None,
    max_min: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Optimize the worst of several totals; repeat for each, or as NAME=SCALE.",
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(metavar="NAME=X", help="A total to reach; repeatable. Or all of them, as 24,13."),
    ] = None,
    weights: Annotated[
        str | None,
        Option(metavar="W", help="Confirm these weights, such as 1,0,2 or cost=1,wear=2."),
    ] = None,
    at_least: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=X[@P]",
            help="A limit on a maximized objective's mean total, or with @P on each episode's "
            "total in at least that fraction of episodes; repeatable.",
        ),
    ] = None,
    at_most: Annotated[
        list[str] | None,
        Option(metavar="NAME=X[@P]", help="Likewise for a minimized one, as in cold=8@0.95."),
    ] = None,
    discounted: Annotated[
        bool, Option("--discounted", help="Apply the goal and limits to discounted sums.")
    ] = False,
    mix: Annotated[
        bool, Option("--mix", help="Allow weights that are sampled for each episode.")
    ] = False,
    confirm: Annotated[bool, Option(help="Check the choice on fresh episodes.")] = True,
    budget: Annotated[
        int | None, Option(metavar="N", help="The maximum number of episodes.")
    ] = None,
    env: EnvOption = None,
    env_kwarg: EnvKwargOption = None,
    seed: SeedOption = 0,
    workers: WorkersOption = None,
    copies: _MaxEnvsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Choose the weights that optimize a goal within limits on episode totals."""
    from steelyard.cli.limits import parse_limits, parse_target
    from steelyard.objectives import get_stored_specs
    from steelyard.pareto.selection.request import Request
    from steelyard.preferences.parsing import parse_weights_text
    from steelyard.runs.stored_front import load_usable_front
    from steelyard.storage.run_directory import RunDirectory

    run_directory = RunDirectory(run_path)
    settings = run_directory.load_settings()
    names = settings["objectives"]
    request: dict[str, Any] = {
        "maximize": arguments.parse_goal(maximize or [], names, "--maximize"),
        "minimize": arguments.parse_goal(minimize or [], names, "--minimize"),
        "max_min": arguments.parse_goal(max_min or [], names, "--max-min"),
        "target": parse_target(target or []),
        "weights": None if weights is None else parse_weights_text(weights),
        "at_least": parse_limits(at_least or [], "--at-least"),
        "at_most": parse_limits(at_most or [], "--at-most"),
        "discounted": discounted,
        "mix": mix,
        "budget": budget,
        "seed": seed,
    }
    # Validated now, since measuring a missing front runs episodes.
    Request.parse(get_stored_specs(settings["spaces"]), **request)
    env_kwargs = arguments.parse_env_kwargs(env_kwarg)
    front = load_usable_front(run_directory, discounted)
    alternative = "Or add --no-confirm, to choose from the stored front alone." if front else ""
    with guard_env_access(context, run_path, alternative=alternative):
        if confirm or front is None:
            from steelyard.runs.evaluation import load_confirmable_front

            front = load_confirmable_front(
                run_directory,
                env,
                workers or 0,
                copies,
                env_kwargs=env_kwargs,
                discounted=discounted,
            )
        choice = front.pick(**request, confirm=confirm)
    if as_json:
        print_json(choice.to_json())
    else:
        print_text(choice)


def report(
    run_paths: Annotated[list[Path], Argument(metavar="DIR...", help="Several are overlaid.")],
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="By default report.html in the run; for several, overlay.html in the first.",
        ),
    ] = None,
) -> None:
    """Write an interactive HTML report that works offline."""
    print_text(f"Wrote {steelyard.write_report(run_paths, out)}")


def animate(
    context: typer.Context,
    run_path: RunDirectoryArgument,
    weights: Annotated[str, Option(metavar="W", help="Such as 1,0,2 or cost=1,wear=2.")],
    out: Annotated[Path, Option(metavar="FILE", help="The GIF to write.")] = Path("episode.gif"),
    env: EnvOption = None,
    env_kwarg: EnvKwargOption = None,
    seed: SeedOption = 0,
    max_steps: Annotated[int, Option(metavar="N", help="Truncate the episode at this step.")] = 500,
) -> None:
    """Record one episode at given weights as a GIF."""
    from steelyard.preferences.parsing import parse_weights_text
    from steelyard.runs.load import get_env_factory
    from steelyard.storage.run_directory import RunDirectory

    out = out.absolute()  # Importing the environment may change the working directory.
    with guard_env_access(context, run_path):
        policy, env_kwargs = steelyard.load(run_path), arguments.parse_env_kwargs(env_kwarg)
        env_factory = get_env_factory(RunDirectory(run_path), env, env_kwargs)
        output_path = steelyard.animate(
            policy, env_factory, parse_weights_text(weights), out, seed, max_steps
        )
    print_text(f"Wrote {output_path}")


def export(
    run_path: RunDirectoryArgument,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")] = Path("policy.onnx"),
) -> None:
    """Write the policy as one ONNX file, and check it."""
    print_text(f"Wrote {steelyard.export(run_path, out)}")
