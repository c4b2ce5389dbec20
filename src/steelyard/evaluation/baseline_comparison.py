"""Measures the baselines on the seeds of a front's displayed rows, and divides their steps.

The verdict on the constants comes from pairs of episodes. Pair i has its own seed and its own
weights: the policy is given those weights, and the constant is the best one for them. The other
baselines run on the same seeds, so they reuse the policy's side of the pairs.
"""

import contextlib
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steelyard.errors import SteelyardError
from steelyard.evaluation import baseline_conclusion as conclusion
from steelyard.evaluation import baseline_statistics as statistics
from steelyard.evaluation.actors import OpenLoop, UserController
from steelyard.evaluation.baseline_episodes import EpisodeCache
from steelyard.evaluation.baseline_statistics import PairedDifferences, UtilityGain
from steelyard.evaluation.baselines import Controllers, get_label
from steelyard.evaluation.constant_search import (
    MIN_CANDIDATES,
    ConstantTable,
    describe_constant,
    is_enumerable,
    search_constants,
)
from steelyard.evaluation.evaluator import Evaluator
from steelyard.objectives import get_signs
from steelyard.pareto.baseline import Baseline, BaselineKind
from steelyard.pareto.confidence import compute_mean
from steelyard.pareto.episodes import EpisodeBatch
from steelyard.pareto.geometry import compute_ranges
from steelyard.pareto.totals import apply_signs, summarize_totals
from steelyard.preferences.weights import generate_simplex_weights

# Fractions of the baselines' planned steps. The user's controllers come on top of their sum.
SEARCH_FRACTION, PAIR_FRACTION, REPORT_FRACTION, CONTROLLER_FRACTION = 0.3, 0.4, 0.3, 0.25
ESCALATION_FACTORS = (1, 3, 6)
"""The search and the pairs get these multiples of their steps while the verdict is open."""
PLANNED_PAIRS = 64
DECISIVE_EPISODES = 16
WEIGHT_COUNT = 256
MAX_OTHER_CONSTANTS = 3
MIN_RANDOM_EPISODES = 32
"""Random play is noisy even where the policy is not."""
_SEARCH_INDEX = 70_000_000


class DisplayedRows(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    episodes: EpisodeBatch
    """(rows, k), on the seed indices from `first_index`."""
    first_index: int
    is_noiseless: bool


class _Entry(NamedTuple):
    name: str
    kind: BaselineKind
    description: str
    episodes: EpisodeBatch
    """On the seed indices from `DisplayedRows.first_index`."""


def compute_reserved_steps(remaining_steps: float, length: float, controller_count: int) -> float:
    """The part of a hard limit that the front leaves to the baselines."""
    fraction = min(1 / 3 + controller_count / 16, 1 / 2)
    return min(max(fraction * remaining_steps, 16 * length), remaining_steps / 2)


class BaselineComparison:
    """`planned_steps` is a soft limit for the built-in baselines.

    With `listed_weights`, utilities average over those, instead of over the whole simplex.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        displayed: DisplayedRows,
        controllers: Controllers,
        planned_steps: float,
        listed_weights: np.ndarray | None,
    ) -> None:
        self.notes: list[str] = []
        self._evaluator, self._displayed, self._controllers = evaluator, displayed, controllers
        self._listed_weights, self._spaces = listed_weights, evaluator.policy.spaces
        self._length = displayed.episodes.lengths.mean().item()
        fraction_sum = 1 + CONTROLLER_FRACTION * len(controllers)
        self._steps = min(planned_steps, evaluator.remaining_steps / fraction_sum)
        self._policy = EpisodeCache(evaluator, evaluator.controller or evaluator.policy)
        self._constants = EpisodeCache(evaluator, OpenLoop.CONSTANT)
        self._row_totals = compute_mean(displayed.episodes.totals)
        self._scale = compute_ranges(self._row_totals)
        self._table: ConstantTable | None = None
        self._pair_totals = self._row_totals[:0]
        """The policy's side of the pairs."""
        self._entries: list[_Entry] = []
        self._constant_gain: UtilityGain | None = None

    def run_baselines(self) -> list[EpisodeBatch]:
        """Returns their episodes. One that fails, or exceeds the budget, is omitted with a note."""
        evaluator, entries = self._evaluator, self._entries
        controller_steps = max(CONTROLLER_FRACTION * self._steps, self._length)
        report_steps = max(REPORT_FRACTION * self._steps, 2 * self._length)
        # Last, because they close the workers; their steps are reserved from the start.
        with evaluator.reserve_steps(len(self._controllers) * controller_steps):
            with self._omit_on_error("constant"):
                with evaluator.reserve_steps(report_steps):
                    self._compare_constants()
                with evaluator.reserve_steps(self._length):
                    entries += self._run_best_constants(2 / 3 * report_steps)
            with self._omit_on_error("random"):
                cache = EpisodeCache(evaluator, OpenLoop.RANDOM)
                steps = max(report_steps / 3, self._get_decisive_steps())
                episodes = self._run_entry(cache, 0, steps, MIN_RANDOM_EPISODES)
                entries += self._keep_valid(
                    "random", "random", "uniformly random actions", episodes
                )
        for index, (name, function) in reversed(list(enumerate(self._controllers.items()))):
            with self._omit_on_error(name), evaluator.reserve_steps(index * controller_steps):
                cache = EpisodeCache(evaluator, UserController(get_label(name), function))
                steps = max(controller_steps, self._get_decisive_steps())
                episodes = self._run_entry(cache, 0, steps, MIN_RANDOM_EPISODES)
                entries[:0] = self._keep_valid(name, "user", "", episodes)
        return [entry.episodes for entry in entries]

    def summarize_baselines(self, full_length: int) -> dict[str, Baseline]:
        return {entry.name: self._summarize_entry(entry, full_length) for entry in self._entries}

    @contextlib.contextmanager
    def _omit_on_error(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = str(error)
            if error.__cause__ or not isinstance(error, SteelyardError):
                # Notes are stored, and a message from the user's code may hold a credential.
                warnings.warn(f"While measuring the baseline {name!r}: {error}", stacklevel=1)
                cause = f"Its episode raised {type(error.__cause__ or error).__name__}."
            self.notes.append(f"The baseline {name!r} is omitted. {cause}")

    def _get_prices(self, scale: np.ndarray) -> np.ndarray:
        """Vectors whose product with totals is a scaled utility. Any prefix is spread out."""
        if self._listed_weights is None:
            return generate_simplex_weights(WEIGHT_COUNT, len(scale), seed=8) / scale
        return _to_prices(np.resize(self._listed_weights, (WEIGHT_COUNT, len(scale))), scale)

    def _get_indices(self, count: int) -> np.ndarray:
        return self._displayed.first_index + np.arange(count)

    def _compare_constants(self) -> None:
        is_thorough = False
        for factor in ESCALATION_FACTORS:
            steps, reused_count = factor * self._steps, len(self._pair_totals)
            # A new table changes the scale, and so the weights of all the pairs.
            can_restart = (
                SEARCH_FRACTION + PAIR_FRACTION
            ) * steps <= self._evaluator.remaining_steps
            if self._table is None or (can_restart and not is_thorough):
                table, is_thorough = self._search_constants(SEARCH_FRACTION * steps)
                if table is None:
                    return
                self._table, self._scale = table, table.compute_scale(self._row_totals)
                self._constant_gain, reused_count = None, 0
            pair_length = self._length + self._constants.get_mean_length(self._length)
            count = min(
                PAIR_FRACTION * steps / pair_length,
                reused_count + self._evaluator.remaining_steps / pair_length,
                factor * PLANNED_PAIRS,
            )
            prices = self._get_prices(self._scale)[: max(int(count), reused_count)]
            self._pair_totals, gains = self._run_pairs(self._table, prices)
            if len(gains) < statistics.MIN_PAIRS:
                continue
            gain = self._constant_gain = UtilityGain.from_pairs(gains)
            # A better search can only lower the gain, so a loss needs no confirmation, and half
            # of the interval's margin suffices. That keeps the evaluation of untrained runs short.
            is_loss = (gain.mean + gain.high) / 2 <= statistics.NEGLIGIBLE_GAIN
            if is_loss or (gain.is_outperformed and is_thorough):
                return

    def _get_decisive_steps(self) -> float:
        """What another baseline needs for a verdict, unless the constants have decided the run."""
        if self._constant_gain is None or self._constant_gain.is_outperformed is False:
            return 0
        return min(len(self._pair_totals), DECISIVE_EPISODES) * self._length

    def _search_constants(self, steps: float) -> tuple[ConstantTable | None, bool]:
        """The table, and whether the search was wide enough to rely on."""
        spaces, cache = self._spaces, self._constants
        steps = min(max(steps, self._length), self._evaluator.remaining_steps)
        min_count = spaces.action_count if is_enumerable(spaces, 0) else MIN_CANDIDATES
        first_action = np.zeros((1, spaces.action_size)) if spaces.action_size else np.zeros(1, int)
        if steps >= min_count * self._length:  # A constant's episodes may be far longer.
            cache.get_episodes(first_action, np.array([_SEARCH_INDEX]))
        length = cache.get_mean_length(self._length)
        is_truncated = steps < min_count * length
        # A truncated episode must stay comparable with the policy's, for the scale.
        max_length = max(int(steps / min_count), 1)
        if is_truncated:
            cache = EpisodeCache(self._evaluator, OpenLoop.CONSTANT, max_length)
        extrapolation = max(self._length / max_length, 1) if is_truncated else 1

        def run_constants(actions: np.ndarray, seed_count: int) -> np.ndarray:
            return extrapolation * cache.get_totals(actions, _SEARCH_INDEX + np.arange(seed_count))

        count = int(steps / length)
        table = search_constants(
            spaces,
            run_constants,
            count,
            lambda table: self._get_prices(table.compute_scale(self._row_totals)),
        )
        return table, count >= 2 * min_count

    def _run_pairs(self, table: ConstantTable, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The policy's totals, and its gain in each pair that has finite totals."""
        if len(prices) < statistics.MIN_PAIRS:
            return self._row_totals[:0], np.zeros(0)
        actions = table.actions[table.find_best(prices)]
        constants = self._constants.get_episodes(actions, self._get_indices(len(prices))).totals
        prices = prices[: len(constants)]
        totals = self._policy.get_episodes(
            _to_weights(prices), self._get_indices(len(prices))
        ).totals
        return totals, _compute_gains(totals, constants, prices)

    def _run_best_constants(self, steps: float) -> list[_Entry]:
        if (table := self._table) is None:
            is_exhausted = self._evaluator.remaining_steps < 2 * self._length
            raise SteelyardError(_OUT_OF_STEPS if is_exhausted else _NON_FINITE)
        prices = self._get_prices(self._scale)
        best = table.find_best(prices.mean(axis=0, keepdims=True)).item()
        winners, fractions = table.rank_winners(prices)
        others = winners[(winners != best) & (fractions >= statistics.MIN_WEIGHT_FRACTION)]
        affordable_count = int(steps / self._constants.get_mean_length(self._length))
        candidates = [best, *others[: np.clip(affordable_count // 2 - 1, 0, MAX_OTHER_CONSTANTS)]]
        entries: list[_Entry] = []
        for action in table.actions[candidates]:
            episodes = self._run_entry(self._constants, action, steps / len(candidates), 2)
            if entries and not np.isfinite(episodes.totals).all(axis=1).any():
                continue
            name = f"constant {len(entries) + 1}" if entries else "constant"
            description = describe_constant(self._spaces, action)
            entries += self._keep_valid(name, "constant", description, episodes)
        return entries

    def _run_entry(
        self, cache: EpisodeCache, action: np.ndarray | int, steps: float, min_count: int
    ) -> EpisodeBatch:
        """At least one episode, and as many as the displayed rows have if `steps` allow."""
        max_count = max(self._displayed.episodes.lengths.shape[1], min_count)
        count = 1
        while True:
            inputs = np.broadcast_to(action, (count, *np.shape(action)))
            episodes = cache.get_episodes(inputs, self._get_indices(count))
            if len(episodes.lengths) < count:
                return episodes
            # In growing batches, since the first episodes may be unusually short.
            next_count = int(min(steps / episodes.lengths.mean(), 8 * count, max_count))
            if next_count <= count:
                return episodes
            count = next_count

    def _keep_valid(
        self, name: str, kind: BaselineKind, description: str, episodes: EpisodeBatch
    ) -> list[_Entry]:
        is_valid = np.isfinite(episodes.totals).all(axis=1)
        if not is_valid[: self._count_common_seeds(episodes)].any():
            raise SteelyardError(_NON_FINITE if len(is_valid) else _OUT_OF_STEPS)
        if not is_valid.all():
            self.notes.append(
                f"Episodes of the baseline {name!r} dropped for a non-finite value: "
                f"{(~is_valid).sum():,} of {len(is_valid):,}."
            )
        lengths = episodes.lengths[episodes.is_incomplete & is_valid]
        if len(lengths) and not self._displayed.episodes.is_incomplete.any():
            self.notes.append(
                f"{len(lengths):,} of {len(is_valid):,} episodes of the baseline {name!r} did not "
                f"end, and were truncated after {lengths.min():,} steps."
            )
        return [_Entry(name, kind, description, episodes)]

    def _count_common_seeds(self, episodes: EpisodeBatch) -> int:
        """How many of a baseline's episodes can be paired with the displayed rows'."""
        count, displayed = len(episodes.lengths), self._displayed
        return count if displayed.is_noiseless else min(count, displayed.episodes.lengths.shape[1])

    def _summarize_entry(self, entry: _Entry, full_length: int) -> Baseline:
        displayed, specs = self._displayed, self._spaces.objective_specs
        common_totals = entry.episodes.totals[: self._count_common_seeds(entry.episodes)]
        columns = np.flatnonzero(np.isfinite(common_totals).all(axis=1))
        episodes, prices = entry.episodes.select(columns), self._get_prices(self._scale)
        row_totals = displayed.episodes.totals[:, columns * (not displayed.is_noiseless)]
        differences = PairedDifferences.from_totals(row_totals, episodes.totals)

        gains = _compute_gains(self._pair_totals, entry.episodes.totals, prices)
        subject = average_subject = _SUBJECTS.get(entry.kind, repr(entry.name))
        if entry.kind == "constant":
            subject = f"the constant ({entry.description})"
        if entry.kind == "constant" and self._constant_gain:
            gain, average_subject = self._constant_gain, "the best constant action for each weight"
        elif len(gains) >= statistics.MIN_PAIRS:
            gain = UtilityGain.from_pairs(gains)
        else:
            row_prices = _to_prices(displayed.weights, self._scale)
            gain = UtilityGain.from_displayed_rows((differences.means * row_prices).sum(axis=1))

        deficits = statistics.compute_clear_deficits(differences.samples, prices)
        if entry.kind == "user" and statistics.is_beyond_front(deficits):
            deficits = self._test_deficits(deficits, prices, episodes.totals, columns)
        is_beyond_front = entry.kind == "user" and statistics.is_beyond_front(deficits)
        sentences = [
            *conclusion.describe_points(
                subject, differences, displayed.weights, self._scale, specs
            ),
            *conclusion.describe_deficits(subject, deficits, prices),
            conclusion.describe_gain(average_subject, gain),
        ]
        signs = get_signs(specs)
        summary = summarize_totals(episodes, signs, full_length)
        return Baseline(
            name=entry.name,
            kind=entry.kind,
            description=entry.description,
            totals=summary.mean,
            total_intervals=summary.interval,
            total_stds=summary.std,
            returns=compute_mean(episodes.returns),
            episodes=len(columns),
            length=summary.length,
            early_termination_rate=summary.early_termination_rate,
            rows=displayed.rows,
            differences=apply_signs(differences.means, signs),
            difference_intervals=np.sort(apply_signs(differences.intervals, signs[:, None])),
            relations=differences.classify_points(),
            utility_gain=gain.mean,
            utility_gain_interval=(gain.low, gain.high),
            is_outperformed=False if is_beyond_front else gain.is_outperformed,
            conclusion=" ".join(sentences),
        )

    def _test_deficits(
        self, deficits: np.ndarray, prices: np.ndarray, totals: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """The deficits that remain once the policy is given the weights at which they are largest.

        The displayed rows are few, so a baseline may merely lie in a gap between them.
        """
        candidates = np.stack([prices[deficits.argmax()], deficits @ prices])
        indices = self._displayed.first_index + columns[:PLANNED_PAIRS]
        samples = self._policy.get_totals(_to_weights(candidates), indices) - totals[:PLANNED_PAIRS]
        samples = samples[np.isfinite(samples).all(axis=(1, 2))]
        return np.minimum(deficits, statistics.compute_clear_deficits(samples, prices))


_SUBJECTS = {"random": "random play", "constant": "that constant"}
_OUT_OF_STEPS = "The evaluation budget is too small for it."
_NON_FINITE = "Its episodes have a NaN or infinite reward or observation."


def _to_prices(weights: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return weights / (weights @ scale)[:, None]


def _to_weights(prices: np.ndarray) -> np.ndarray:
    return (prices / prices.sum(axis=1, keepdims=True)).astype(np.float32)


def _compute_gains(policy: np.ndarray, baseline: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """The finite gains in utility, for as many leading rows as both totals have."""
    count = min(len(policy), len(baseline))
    gains = ((policy[:count] - baseline[:count]) * prices[:count]).sum(axis=1)
    return gains[np.isfinite(gains)]
