import matplotlib
import pytest
from matplotlib.figure import Figure
from PIL import Image

from steelyard.objectives import Objective
from steelyard.pareto.plotting import save_front_figure
from tests.pareto.fakes import FRONT, TOTALS_FRONT, make_front_with_constant_objective
from tests.pareto.selection.fakes import COST, GAIN, WEAR, make_deterministic_front


@pytest.mark.parametrize("objective_count", [1, 2, 3, 8])
def test_saving_writes_an_image_and_leaves_rcparams_unchanged(objective_count, tmp_path):
    front = make_front_with_constant_objective(objective_count)
    # A copy, since reading the live "backend" setting would choose one.
    before = dict.copy(matplotlib.rcParams)
    save_front_figure(front, tmp_path / "front.png")
    assert dict.copy(matplotlib.rcParams) == before
    with Image.open(tmp_path / "front.png") as image:
        assert image.convert("L").getextrema() == (0, 255)


def test_plot_draws_all_rows_the_non_dominated_rows_and_the_reference():
    (axes,) = FRONT.plot(Figure()).axes
    assert [len(line.get_xdata()) for line in axes.lines] == [3, 3, 2]
    assert axes.get_xlabel() == "<b>cost</b>\nhigher is better"


def test_totals_are_drawn_with_named_baselines_and_without_the_discounted_reference():
    figure = TOTALS_FRONT.plot(Figure())
    (axes,) = figure.axes
    assert [line.get_ydata().tolist() for line in axes.lines[1:]] == [[100, 15_400], [20_000]]
    assert figure.legends[0].texts[-1].get_text() == "_rule"
    assert axes.get_ylabel() == "cost (EUR)\nlower is better"
    assert "undiscounted" in figure.get_suptitle()


def test_a_discounted_plot_has_the_reference_in_the_users_sign():
    figure = TOTALS_FRONT.plot(Figure(), discounted=True)
    assert [line.get_ydata().tolist() for line in figure.axes[0].lines[2:]] == [[40], [90]]
    assert "γ = 0.9" in figure.get_suptitle()


def test_parallel_coordinates_put_the_best_value_on_top():
    specs = (GAIN, COST, WEAR, Objective("other"))
    front = make_deterministic_front([[1, 10, 1, 1], [2, 30, 1, 1]], specs)
    (axes,) = front.plot(Figure()).axes
    assert [text.get_text() for text in axes.texts[:4]] == ["2", "1", "10", "30"]
    assert axes.lines[0].get_ydata()[:4].tolist() == [0, 1, 0.5, 0.5]
