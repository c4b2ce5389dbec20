import io

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.figure import Figure

from steelyard.experiments.figures import add_legend, create_figure, encode_png
from steelyard.pareto import fonts
from tests.synthetic_runs import make_sphere_front

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def install_font(tmp_path, monkeypatch):
    """The only system font is newer than Matplotlib's cache, covers 成本 and has weight 500."""
    builder, names = FontBuilder(1000), [".notdef", "glyph"]
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap(dict.fromkeys(map(ord, "成本"), "glyph"))
    builder.setupGlyf({name: TTGlyphPen(None).glyph() for name in names})
    builder.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Test Hei", "styleName": "Medium"})
    builder.setupOS2(usWeightClass=500)
    builder.setupPost()
    builder.save(path := str(tmp_path / "hei.ttf"))
    manager = font_manager.fontManager
    monkeypatch.setattr(manager, "ttflist", [e for e in manager.ttflist if e.name == "DejaVu Sans"])
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [path])
    yield
    fonts._list_fonts.cache_clear()
    fonts._find_best_font.cache_clear()


@pytest.mark.parametrize("objective_count", [2, 3, 4])
def test_names_use_an_installed_font_or_an_ascii_label(objective_count, caplog):
    names = ("成本", "排出 CO₂", "износ", "安全")[:objective_count]
    figure = make_sphere_front(names).plot(Figure(dpi=20))
    figure.savefig(io.BytesIO(), format="png")
    labels = {
        text.get_text().partition("\n")[0]
        for text in figure.findobj(lambda a: hasattr(a, "get_text"))
    }
    assert labels >= set(["成本", "objective 2: CO2", "износ", "objective 4"][:objective_count])
    assert not caplog.records


def test_a_comparison_figure_uses_an_installed_font():
    figure = create_figure("成本")
    figure.add_subplot().plot([0, 1], label="成本")
    add_legend(figure)
    encode_png(figure)
    assert "Test Hei (fallback)" in figure.legends[0].get_texts()[0].get_fontfamily()
