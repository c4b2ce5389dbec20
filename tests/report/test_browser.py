"""The report's behavior in Chromium, on synthetic runs."""

import ast
import dataclasses
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import expect

from steelyard.experiments.html_report import write_html_report
from steelyard.formatting import Table
from steelyard.objectives import Objective
from tests.synthetic_runs import (
    add_baseline,
    make_diagnosis,
    make_sphere_front,
    make_totals_front,
    write_run,
)

SPECIAL_NAMES = ("<b>c</b> $x$ %{y}", "</script><img src=x onerror=\"window.ran='1'\">")
SPECS = (
    Objective(SPECIAL_NAMES[0], unit="<i>", direction="minimize"),
    Objective(SPECIAL_NAMES[1], unit="h"),
)
# Concave, so that no weighted sum selects the third row.
TOTALS = [[100, 0], [120, 8], [150, 11], [180, 16], [200, 20]]


@pytest.fixture(scope="module")
def run_path(tmp_path_factory):
    front = make_totals_front(SPECS, TOTALS, half_widths=[2, 0], spreads=[20, 0])
    relations = ["trade_off", "dominates", "trade_off", "trade_off", "trade_off"]
    front = add_baseline(front, SPECIAL_NAMES[0], [140, 5], relations, half_widths=[3, 7])
    front = add_baseline(front, "random", [900, 1], ["dominates"] * 5, kind="random")
    diagnosis = make_diagnosis("no_better_than_baseline", SPECIAL_NAMES)
    path = tmp_path_factory.mktemp("report") / "run"
    return write_run(path, SPECS, front, env=SPECIAL_NAMES[1], diagnosis=diagnosis)


def get_selected_row(page):
    """The row of `make_totals_front` whose weights the confirming code contains."""
    call = ast.parse(page.text_content("#python-code pre")).body[-2].value
    weights = ast.literal_eval(call.keywords[0].value)
    return round(weights[0] / weights[-1]) - 1


def wait_for_charts(page):
    page.evaluate("new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))")


def click_chart(page, position):
    """Plotly reports the hovered point, and a redraw or its 50 ms throttle can leave that stale."""
    wait_for_charts(page)
    page.mouse.move(*position)
    page.wait_for_timeout(150)
    wait_for_charts(page)
    page.mouse.click(*position)


def get_marker_centers(page, trace_index):
    """In viewport coordinates, for one trace of the first chart."""
    page.locator("#front").scroll_into_view_if_needed()
    wait_for_charts(page)
    markers = page.locator("#front .scatterlayer .trace").nth(trace_index).locator(".point")
    boxes = markers.evaluate_all("(markers) => markers.map((m) => m.getBoundingClientRect())")
    return np.array([[box["x"] + box["width"] / 2, box["y"] + box["height"] / 2] for box in boxes])


def test_the_verdict_comes_first_and_user_text_stays_text(open_report, run_path):
    page = open_report(run_path)
    titles = [text.split(":")[0] for text in page.locator("h2").all_text_contents()]
    assert titles == [
        "No better than a baseline",
        "The trade-off",
        "The selected point",
        "Confirm it and use it",
        "Learning curve",
        "Indicators",
        "Settings",
    ]
    assert page.locator(".verdict :is(.lead, li)").all_text_contents() == list(SPECIAL_NAMES)
    expect(page.locator("#front .xtitle")).to_have_text(f"{SPECS[0].label}, lower is better")
    assert page.locator("#front .annotation-text").all_text_contents() == [SPECIAL_NAMES[0]]
    assert page.locator(".total .name").all_text_contents() == list(SPECIAL_NAMES)
    assert page.locator("img, b, i").count() == 0
    assert page.evaluate("window.ran") is None
    assert "best known" not in page.text_content("#legend")

    band, curve, marker = page.evaluate("document.querySelector('#validation').data")
    assert band["y"] == pytest.approx([0.25, 0.55, 0.85, 0.75, 0.65, 0.75, 0.45, 0.15])
    assert (curve["x"], marker["x"], marker["y"]) == ([1250, 2500, 3750, 5000], [3750], [0.8])


def test_the_selected_point_shows_its_totals_and_paired_comparisons(open_report, run_path):
    page = open_report(run_path)
    assert get_selected_row(page) == 2
    assert page.locator(".total .headline").all_text_contents() == ["150 <i>", "11 h"]
    assert page.locator(".total p.muted").all_text_contents() == [
        "95% interval of the mean: 148 to 152",
        "90% of episodes: 132 to 168",
        "Worst episode: 170",
        "The same in every episode",
    ]
    assert "24 steps per episode · 25% terminate early" in page.text_content("#episode-facts")
    differences = page.locator(".difference").all_text_contents()
    assert differences == ["+10 worse", "+6 unclear", "−750 better", "+10 better"]
    # The axis is the range of the episodes, 130 to 170; the baseline's mean is 140.
    bands = page.locator(".total").first.locator(".outer, .baseline")
    styles = bands.evaluate_all("(bands) => bands.map(({ style }) => [style.left, style.width])")
    assert styles == [["5%", "90%"], ["25%", "0%"]]

    page.get_by_role("button", name="Select a point that dominates it").click()
    assert get_selected_row(page) == 1
    page.get_by_role("checkbox", name="random").check()
    expect(page.locator("#front .annotation-text")).to_have_count(2)
    page.get_by_role("checkbox", name="random").uncheck()


def test_sliders_and_limits_follow_each_objectives_direction(open_report, run_path):
    page = open_report(run_path)
    page.fill("#priority-1", "0")
    assert get_selected_row(page) == 0
    page.fill("#limit-1", "9")
    assert get_selected_row(page) == 2
    page.fill("#limit-0", "125")
    expect(page.locator("#notices")).to_contain_text("is 100 <i>, or 150 <i> within the other")
    expect(page.locator("#selection")).to_be_hidden()

    page.click("#reset")
    page.fill("#priority-0", "0")
    page.fill("#limit-0", "185")
    assert get_selected_row(page) == 3
    page.select_option("#probability-0", "0.95")
    assert get_selected_row(page) == 2
    expect(page.locator(".margin")).to_contain_text("in 95% of episodes: within the limit by 17")
    # 100 episodes cannot support 99%.
    page.select_option("#probability-0", "0.99")
    expect(page.locator("#notices")).to_contain_text("measured on only 100 episodes")


def test_a_point_within_noise_of_a_limit_is_marked_and_its_margin_shown(open_report, run_path):
    page = open_report(run_path)
    page.fill("#limit-0", "151")
    assert get_selected_row(page) == 1
    expect(page.locator("#legend")).to_contain_text("within noise of a limit")
    expect(page.locator("#notices")).to_contain_text("by 1 <i>, but its 95% interval crosses")
    page.get_by_role("button", name="Select it").click()
    assert get_selected_row(page) == 2


def test_a_mixture_is_offered_only_if_it_is_clearly_better(open_report, run_path):
    page = open_report(run_path)
    page.fill("#limit-0", "115")
    assert get_selected_row(page) == 0
    expect(page.locator("#notices")).to_contain_text(f"115 <i>, {SPECIAL_NAMES[1]} 6 h")
    expect(page.locator("#mixture-code")).to_contain_text("mix=True")
    page.fill("#limit-0", "123")
    expect(page.locator("#mixture-code")).to_be_hidden()


def test_a_limit_is_the_value_meant_or_an_error(open_report, run_path):
    page = open_report(run_path)
    expected = {"-0,9": -0.9, "−.5": -0.5, " 1e3 ": 1000, "1,234.5": 1234.5, "0,125": 0.125}
    expected |= dict.fromkeys(["-0.9-", "1,234", "1.234,5", "0x10", "1e999", "1 2", "-"], "error")
    script = "(texts) => texts.map((text) => parseNumber(text).value ?? 'error')"
    assert page.evaluate(script, list(expected)) == list(expected.values())

    page.fill("#limit-1", "-0,9")
    expect(page.locator("#shell-code")).to_contain_text("=-0.9")
    page.fill("#limit-1", "-0.9-")
    expect(page.locator("#error-1")).to_contain_text("not a number")
    expect(page.locator("#usage")).to_be_hidden()


def test_clicks_and_the_keyboard_select_the_point_that_the_code_confirms(open_report, run_path):
    page = open_report(run_path)
    click_chart(page, get_marker_centers(page, 1)[4])
    expect(page.locator("#announcement")).to_contain_text("point 5")
    assert get_selected_row(page) == 4
    page.press("#front", "ArrowLeft")
    assert get_selected_row(page) == 3
    page.press("#point-selector", "Home")
    assert get_selected_row(page) == 0
    snapshot = page.locator("#trade-off").aria_snapshot()
    assert not re.search(r"- '?(slider|textbox|combobox|checkbox|button)(?! \")", snapshot)


def test_the_charts_follow_the_dark_theme(open_report, run_path):
    page = open_report(run_path)
    for scheme, color in [("dark", "rgb(24, 31, 40)"), ("light", "rgb(255, 255, 255)")]:
        page.emulate_media(color_scheme=scheme)
        for selector in ("#trade-off", "#front .main-svg", "#validation .main-svg"):
            expect(page.locator(selector).first).to_have_css("background-color", color)


def test_six_objectives_are_readable_at_390_pixels_and_their_lines_select(open_report, tmp_path):
    specs = (*SPECS, *(Objective(f"objective number {index}") for index in range(4)))
    front = make_totals_front(specs, [[1, 1, 0, 0, 0, 0], [2, 2, 2, 2, 2, 2], [3, 0, 3, 3, 3, 3]])
    page = open_report(write_run(tmp_path / "run", specs, front), width=390)
    start, end = get_marker_centers(page, 1)[:2]
    labels = page.locator("#front .annotation-text", has_text="is better")
    for label, spec in zip(labels.all(), specs, strict=True):
        box = label.bounding_box()
        assert label.text_content().startswith(spec.label[:20])
        assert box["x"] >= 0 and box["x"] + box["width"] <= 390 and box["height"] >= 13
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert get_selected_row(page) == 1
    click_chart(page, (0.8 * start + 0.2 * end))
    expect(page.locator("#announcement")).to_contain_text("point 1")


def test_a_click_in_the_3d_view_selects(open_report, tmp_path):
    specs = tuple(map(Objective, "abc"))
    front = make_totals_front(specs, [[0, 1, 4], [2, 2, 0], [3, 3, -1], [4, 4, -4]])
    page = open_report(write_run(tmp_path / "run", specs, front))
    page.select_option("#point-selector", "0")
    view = page.locator("#front > div").nth(3)
    view.scroll_into_view_if_needed()
    wait_for_charts(page)
    # The second point is near the center of the scene, which is above that of the element.
    box = view.bounding_box()
    for offset in range(0, 80, 8):
        position = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 - offset
        page.mouse.move(*position)
        wait_for_charts(page)
        if hover_text := "".join(view.locator(".hovertext").all_text_contents()):
            break
    page.mouse.click(*position)
    hovered_row = int(re.search(r"point (\d)", hover_text)[1]) - 1
    assert get_selected_row(page) == hovered_row != 0


def test_overlaid_runs_are_visible_and_selection_follows_the_selector(open_report, tmp_path):
    front = make_totals_front(SPECS, TOTALS)
    paths = [write_run(tmp_path / name, SPECS, front) for name in ("first", "second")]
    page = open_report(*paths)
    page.select_option("#run-selector", "0")
    centers = get_marker_centers(page, 0)
    markers = [trace["marker"] for trace in page.evaluate("query('#front > div').data")[:2]]
    assert [marker["symbol"] for marker in markers] == ["circle-open", "square-open"]
    for row in (0, 4):
        click_chart(page, centers[row])
        expect(page.locator("#announcement")).to_contain_text(f"point {row + 1}")
        assert repr(str(paths[0])) in page.text_content("#python-code")

    page.select_option("#run-selector", "1")
    assert repr(str(paths[1])) in page.text_content("#python-code")
    page.goto("about:blank")
    page.go_back()
    run_index = int(page.input_value("#run-selector").replace("all", "0"))
    assert repr(str(paths[run_index])) in page.text_content("#python-code")


def test_discounted_returns_are_never_drawn_with_totals(open_report, tmp_path):
    specs = (Objective("a"),)
    old_front = dataclasses.replace(make_sphere_front(("a",), 3.0, gamma=0.9), totals=None)
    page = open_report(
        write_run(tmp_path / "new", specs, make_totals_front(specs, [[5], [7]])),
        write_run(tmp_path / "old", specs, old_front, gamma=0.9),
        write_run(tmp_path / "unfinished", specs),
    )
    verdicts = page.locator(".verdict h2").all_text_contents()
    assert verdicts == ["No verdict", "No verdict", "Not evaluated"]
    expect(page.locator("#regret .scatterlayer .trace")).to_have_count(3)
    expectations = [
        ("totals per episode", "7", "◉selected○new"),
        ("returns discounted by γ = 0.9", "3", "◉selected□old＋best known"),
    ]
    for index, (measure, value, legend) in enumerate(expectations):
        page.select_option("#run-selector", str(index))
        assert page.locator(".measure").all_text_contents() == [measure] * 2
        assert (page.text_content(".value"), page.text_content("#legend")) == (value, legend)
        assert ("discounted=True" in page.text_content("#python-code")) == (index == 1)


def test_a_run_with_no_front_shows_its_training_curves(open_report, tmp_path):
    page = open_report(write_run(tmp_path / "run", ("a", "b")))
    expect(page.locator("#utility .scatterlayer .trace")).to_have_count(1)
    expect(page.locator(".verdict")).to_contain_text("steelyard evaluate")
    expect(page.locator("#trade-off")).to_have_count(0)


def test_a_comparison_page_fits_390_pixels_and_its_figures_stay_readable(shared_page, tmp_path):
    page, path = shared_page[0], tmp_path / "comparison.html"
    table = Table("x" * 80, [["y" * 40] * 6] * 2)
    write_html_report(path, "z" * 80, ["w" * 200, table, Figure(figsize=(10, 4))])
    page.set_viewport_size({"width": 390, "height": 900})
    page.goto(path.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("img").bounding_box()["width"] >= 700
