"""Format the summary of a run: its verdict, its totals, and the commands to run next."""

import textwrap
from collections.abc import Iterable

import numpy as np

from steelyard.formatting import (
    MAX_LINE_WIDTH,
    describe_totals,
    escape_control_characters,
    format_quantity,
    format_text_table,
    format_wrapped_table,
)
from steelyard.pareto.front import Front
from steelyard.runs.result import Run
from steelyard.storage.run_directory import REPORT_FILENAME, RunDirectory

_MAX_IGNORED_LENGTH_RATIO = 1.1


def format_run_summary(run: Run, env_label: str, run_directory: RunDirectory | None) -> str:
    sections = []
    if run.diagnosis:
        sections.append(_wrap_lines([f"Verdict: {run.diagnosis.verdict}", *run.diagnosis.evidence]))
    if run.front is not None:
        sections.append(format_front_summary(run.front))
    sections.append(
        f"{_wrap_lines(_describe_training(run, env_label))}\n"
        f"{_format_next_commands(run, run_directory)}"
    )
    return "\n\n".join(sections)


def format_stop_message(run_directory: RunDirectory, step: int) -> str:
    """Name the saved policy of a run that stopped at `step`, and the resume command."""
    path = escape_control_characters(str(run_directory.path))
    command = escape_control_characters(run_directory.format_resume_command())
    saved_step = run_directory.load_policy_metadata().step
    saved = f"The policy of step {saved_step:,} is saved" if saved_step else "No policy is saved"
    return f"Stopped at step {step:,}. {saved} in {path}. Continue with: {command}"


def format_front_summary(front: Front) -> str:
    """The range of each total on a newly measured front, beside the baselines' totals."""
    assert front.totals is not None
    rows, baselines = front.non_dominated, list(front.baselines.values())

    def format_column(
        title: str, values: np.ndarray, baseline_values: Iterable[float], suffix: str = ""
    ) -> list[str]:
        return [title, *(_format_range(x, suffix) for x in (values[rows], *baseline_values))]

    point_count = f"{len(rows)} points" if len(rows) > 1 else "1 point"
    columns = [["", f"policy ({point_count})"]]
    columns[0] += [
        baseline.description if baseline.kind == "constant" else baseline.name
        for baseline in baselines
    ]
    for index, spec in enumerate(front.objective_specs):
        totals = (baseline.totals[index] for baseline in baselines)
        columns.append(format_column(spec.label, front.totals[:, index], totals))
    if front.lengths is not None and front.early_termination_rates is not None:
        lengths = [baseline.length for baseline in baselines]
        all_lengths = np.array([*front.lengths[rows], *lengths])
        if all_lengths.max() > _MAX_IGNORED_LENGTH_RATIO * all_lengths.min():
            columns.append(format_column("length", front.lengths, lengths))
        percentages = np.round(100 * front.early_termination_rates, 1)
        rates = [round(100 * baseline.early_termination_rate, 1) for baseline in baselines]
        all_rates = np.array([*percentages[rows], *rates])
        # Where every episode terminates early, that is how the task ends.
        if all_rates.max() > 0 and all_rates.min() < 100:
            columns.append(format_column("terminated early", percentages, rates, "%"))

    heading = f"{describe_totals(front.horizon)}."
    if minimized := [spec.name for spec in front.objective_specs if spec.sign < 0]:
        heading += f" Lower is better for {', '.join(minimized)}."
    table = format_wrapped_table(list(zip(*columns, strict=True)))
    footer = _wrap_lines([front.describe_utilities(), *front.notes])
    return "\n".join([_wrap_lines([heading]), table, footer])


def _format_range(values: np.ndarray | float, suffix: str) -> str:
    bounds = dict.fromkeys(format_quantity(bound) for bound in (np.min(values), np.max(values)))
    return " to ".join(bounds) + suffix


def _describe_training(run: Run, env_label: str) -> list[str]:
    lines = [
        f"Trained {run.policy.config.name} on {env_label}: "
        f"{run.steps:,} steps and {len(run.episodes):,} episodes in {run.seconds:,.1f} s, "
        f"with gamma={run.policy.gamma:g} and copies={run.policy.run_spec.num_envs}."
    ]
    if not len(run.episodes):
        lines.append("No episode ended in that time; more steps may be needed.")
    if run.dropped_episodes:
        lines.append(
            f"Episodes dropped for a non-finite reward or observation: {run.dropped_episodes:,}."
        )
    if run.evaluation_steps:
        lines.append(f"Evaluation took {run.evaluation_steps:,} more steps.")
    return lines


def _format_next_commands(run: Run, run_directory: RunDirectory | None) -> str:
    diagnosis = run.diagnosis
    if run_directory is None:
        call = diagnosis.next_command if diagnosis else "steelyard.evaluate(run.policy, env)"
        return f"Nothing was saved, since no out= was given. Next: {call}"

    commands = {}
    if diagnosis and diagnosis.suggested_steps:
        commands["Train longer"] = diagnosis.next_command
    if (report := run_directory.display_path / REPORT_FILENAME).exists():
        commands["See the trade-off"] = str(report)
    if run.front is None:
        commands["Measure the front"] = run_directory.format_env_command("evaluate")
    else:
        commands["Choose weights"] = run_directory.format_env_command("pick")
    if diagnosis != "no_better_than_baseline":
        commands["Deploy"] = run_directory.format_command("export", "--out", "policy.onnx")
    if not diagnosis:
        commands["Train longer"] = run_directory.format_resume_command(2 * run.steps)
    path = escape_control_characters(str(run_directory.display_path))
    return f"Saved in {path}. Next:\n{format_text_table(list(commands.items()))}"


def _wrap_lines(lines: Iterable[str]) -> str:
    return "\n".join(
        textwrap.fill(
            escape_control_characters(line),
            MAX_LINE_WIDTH,
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        for line in lines
    )
