import json
import sys

import numpy as np
import pytest

from steelyard.errors import SteelyardError
from tests.pareto.fakes import FRONT, TOTALS_FRONT, make_front_with_constant_objective
from tests.synthetic_runs import make_sphere_front


@pytest.mark.parametrize("displayed", [FRONT, FRONT.pick(discounted=True)])
def test_displays_include_gamma_and_escape_names(displayed):
    assert "γ = 0.9" in str(displayed)
    assert "\x1b" not in str(displayed)
    assert "γ = 0.9" in displayed._repr_html_()
    assert "&lt;b&gt;cost" in displayed._repr_html_()


def test_displayed_weights_keep_their_precision_when_units_differ():
    choice = make_sphere_front(("a", "b"), np.array([1e9, 1])).pick(discounted=True)
    displayed = json.loads(str(choice).split("obs, ")[1].split(")")[0])
    assert displayed == pytest.approx(choice.weights, rel=1e-5, abs=0)


@pytest.mark.parametrize("objective_count", [1, 2, 3, 8])
def test_summary_and_pick_are_finite_with_a_constant_objective(objective_count):
    front = make_front_with_constant_objective(objective_count)
    assert np.isfinite([front.summary()[key] for key in ("hypervolume", "igd", "share")]).all()
    assert np.isfinite(front.pick(discounted=True).returns).all()


def test_to_pandas_has_totals_in_the_users_sign():
    frame = TOTALS_FRONT.to_pandas()
    names = ["total cost", "interval low cost", "discounted return cost", "length", "non-dominated"]
    assert frame.loc[0, names].tolist() == [100, 98, -60, 24, True]
    assert frame.attrs["units"] == {"gain": "kg", "cost": "EUR"}
    assert not FRONT.to_pandas().filter(like="total").size


def test_to_pandas_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(SteelyardError, match=r"steelyard\[pandas\]"):
        FRONT.to_pandas()
