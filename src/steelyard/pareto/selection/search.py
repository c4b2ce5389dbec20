"""Selection of the next candidate, a row or a mixture of rows, from the current estimates."""

import numpy as np

from steelyard.pareto.geometry import RESOLUTION, compute_ranges
from steelyard.pareto.selection.estimates import Mixture, RowEstimates
from steelyard.pareto.selection.goals import Scores
from steelyard.pareto.selection.request import Request
from steelyard.pareto.view import FrontView

MAX_SIMILAR_ROWS = 4
"""Many weights give the same behavior; once this many are sampled, the others rank last."""
Z_95 = 1.96


class CandidateSearch:
    def __init__(self, request: Request, view: FrontView, estimates: RowEstimates) -> None:
        self.request, self.view, self.estimates = request, view, estimates
        self._constraints = request.constraints
        self._single_rows = Mixture.from_row(np.arange(len(view.means)))
        self._tie_breaks = np.zeros(len(view.means))
        self._tie_breaks[view.distinct_rows] = RESOLUTION**2
        self._tie_breaks[view.non_dominated] = 2 * RESOLUTION**2

    def select_next(self, z_score: float) -> Mixture | None:
        """The best candidate estimated to be feasible, else the least infeasible plausible row."""
        estimates, constraints = self.estimates, self._constraints
        is_novel = (estimates.sampled_counts > 0) | (estimates.similar_counts < MAX_SIMILAR_ROWS)
        if mixture := self.select_best(z_score, is_novel):
            return mixture
        if self.request.allows_mixtures and (mixture := self.select_best(0, is_novel)):
            return mixture
        margins = estimates.predict_row_margins()
        is_plausible = constraints.are_satisfied_by(estimates.compute_upper_bounds() - margins / 2)
        if not is_plausible.any():
            return None
        slack = constraints.compute_slack(estimates.compute_lower_bounds(z_score) - margins)
        min_slack = (slack / estimates.ranges).min(axis=1)
        return Mixture.from_row(int(np.where(is_plausible, min_slack, -np.inf).argmax()))

    def select_best(
        self, z_score: float, is_allowed: np.ndarray, use_margin: bool = True
    ) -> Mixture | None:
        """The highest-scoring candidate whose lower confidence bounds satisfy the limits."""
        values = self.estimates.compute_lower_bounds(z_score)
        terms, tie_breaks = self.request.goal.compute_scores(values[:, : len(self.view.signs)])
        scores = Scores(terms, tie_breaks + self._tie_breaks)
        margins = self.estimates.predict_row_margins() * use_margin
        is_feasible = is_allowed & self._constraints.are_satisfied_by(values - margins)
        candidates = []
        if is_feasible.any():
            row_scores = np.where(is_feasible, scores.evaluate(*self._single_rows), -np.inf)
            candidates.append(Mixture.from_row(int(row_scores.argmax())))
        # Without limits, one row is always optimal for a score that is linear in the mixture.
        can_mixing_help = len(self._constraints) or terms.shape[1] > 1
        if self.request.allows_mixtures and can_mixing_help and is_allowed.any():
            mixture = self._solve_mixture(values, scores, np.flatnonzero(is_allowed), use_margin)
            candidates += [mixture] if mixture else []
        return max(candidates, key=lambda item: float(scores.evaluate(*item)), default=None)

    def _solve_mixture(
        self, values: np.ndarray, scores: Scores, rows: np.ndarray, use_margin: bool
    ) -> Mixture | None:
        """Solve a linear program repeatedly, raising `margin` until it covers the solution's."""
        from scipy.optimize import linprog

        columns, term_count = self._constraints.columns, scores.terms.shape[1]
        ranges = compute_ranges(values)[columns]
        slack = (values[rows] - self._constraints.lower_bounds)[:, columns] / ranges
        # Variables (probabilities, t): maximize t plus the tie-break, with t <= every mean term.
        inequalities = np.block(
            [
                [-slack.T, np.zeros((len(columns), 1))],
                [-scores.terms[rows].T, np.ones((term_count, 1))],
            ]
        )
        margin = np.zeros(len(columns))
        for _ in range(20):
            solution = linprog(
                -np.r_[scores.tie_breaks[rows], 1],
                A_ub=inequalities,
                b_ub=np.r_[-margin, np.zeros(term_count)],
                A_eq=[np.r_[np.ones(len(rows)), 0]],
                b_eq=[1],
                bounds=[(0, None)] * len(rows) + [(None, None)],
            )
            if not solution.success:
                break
            probabilities = solution.x[:-1]
            is_used = probabilities > 1e-9
            mixture = Mixture(rows[is_used], probabilities[is_used] / probabilities[is_used].sum())
            required_margin = self.estimates.predict_margin(mixture) * use_margin
            mean = mixture.average(values[mixture.rows])
            if self._constraints.are_satisfied_by(mean - 1.01 * required_margin):
                return mixture
            margin = np.maximum(margin, 1.03 * required_margin[columns] / ranges + 1e-9)
        return None
