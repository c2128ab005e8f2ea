"""What every figure must meet to go into a paper."""

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text


def assert_printable(figure):
    """At a column's width, no type is under 7 points or cut off, and no two entries of a legend need colour."""
    FigureCanvasAgg(figure).draw()
    shrinking = 3.25 / figure.get_figwidth()
    texts = [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]
    assert min(text.get_fontsize() for text in texts) * shrinking >= 7
    drawn = figure.get_tightbbox()
    assert drawn.x0 >= 0 and drawn.x1 <= figure.get_figwidth()
    assert drawn.y0 >= 0 and drawn.y1 <= figure.get_figheight()

    lines = figure.legends[0].get_lines()
    shapes = {
        (line.get_linestyle(), line.get_marker(), line.get_markerfacecolor() in ("none", "white")) for line in lines
    }
    assert len(shapes) == len(lines)
