"""Commands that train many runs: compare and reproduce."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from steelyard.cli import arguments
from steelyard.cli.arguments import (
    BaselineOption,
    ClusterOption,
    EnvKwargOption,
    GammaOption,
    ObjectiveOption,
    ObjectivesOption,
    ScheduleOption,
    StepsOption,
)
from steelyard.cli.output import print_text
from steelyard.errors import SteelyardError

_OutputDirectoryOption = Annotated[
    Path, Option(metavar="DIR", help="The output directory. A rerun skips finished runs.")
]


class Paper(StrEnum):
    RC_ADP = "rc-adp"
    DYNAMIC_WEIGHTS = "dynamic-weights"


def compare(
    envs: Annotated[
        list[str], Argument(metavar="ENV...", help="Environments, or one TOML file of settings.")
    ],
    out: _OutputDirectoryOption,
    agents: Annotated[
        list[str] | None, Option("--agent", metavar="A", help="An agent to compare; repeatable.")
    ] = None,
    seeds: Annotated[
        int | None, Option(metavar="N", help="Runs for each combination; 5 by default.")
    ] = None,
    steps: StepsOption = None,
    gamma: GammaOption = None,
    weights: ScheduleOption = None,
    env_kwargs: EnvKwargOption = None,
    objectives: ObjectivesOption = None,
    objective_descriptions: ObjectiveOption = None,
    baselines: BaselineOption = None,
    copies: Annotated[
        int | None, Option(metavar="N", help="The maximum number of open environments per run.")
    ] = None,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Concurrent runs; by default one for each core.")
    ] = None,
    seed_batch_size: Annotated[
        int | None,
        Option(metavar="N", help="Seeds of ppo in one JAX program; 128 on a GPU, otherwise 1."),
    ] = None,
    cluster: ClusterOption = None,
) -> None:
    """Compare agents over environments and seeds, with confidence intervals."""
    from steelyard.experiments import compare as comparing

    settings: dict[str, Any] = {
        "steps": steps,
        "gamma": gamma,
        "weights": weights,
        "copies": copies,
        "objectives": arguments.parse_objectives(objectives, objective_descriptions),
        "env_kwargs": arguments.parse_env_kwargs(env_kwargs),
        "baselines": arguments.parse_baseline_options(baselines),
    }
    execution: dict[str, Any] = {
        "cluster": cluster,
        "jobs": jobs,
        "seed_batch_size": seed_batch_size,
    }
    if envs[0].endswith(".toml"):
        if envs[1:] or agents or any(value is not None for value in (seeds, *settings.values())):
            raise SteelyardError(
                f"{envs[0]} specifies the environments, agents, seeds, {', '.join(settings)}. "
                "Put them there, and give only --out, --jobs, --seed-batch-size and --cluster."
            )
        result = comparing.compare_file(Path(envs[0]), out=out, **execution)
    elif not agents:
        raise SteelyardError("Name the agents to compare, such as: --agent cn --agent uvfa")
    else:
        result = comparing.compare(
            envs, agents, 5 if seeds is None else seeds, out=out, **execution, **settings
        )
    print_text(result.table())
    if result.failures:
        raise typer.Exit(1)


def reproduce(
    paper: Annotated[Paper, Argument(metavar="{rc-adp,dynamic-weights}")],
    out: _OutputDirectoryOption,
    size: Annotated[
        str | None,
        Option(metavar="default|quick|paper", help="For dynamic-weights: how much to run."),
    ] = None,
    env: Annotated[
        str | None,
        Option(metavar="minecart|deep-sea-treasure", help="For dynamic-weights: which task."),
    ] = None,
    cluster: ClusterOption = None,
) -> None:
    """Reproduce a paper's experiments."""
    if paper is Paper.DYNAMIC_WEIGHTS:
        from steelyard.experiments import dynamic_weights

        print_text(dynamic_weights.reproduce(out, size or "default", env or "minecart", cluster))
    elif size or env:
        raise SteelyardError("--size and --env are for dynamic-weights. Leave them out for rc-adp.")
    else:
        from steelyard.experiments.papers.rc_adp import reproduce as reproduce_rc_adp

        print_text(reproduce_rc_adp(out, cluster))
