"""Matplotlib axes in the page's style, and their SVG, fit to stand inside the page."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bandgate.report.formats import printable
from bandgate.report.pens import MUTED, RULE, Pen, themed

# As wide as a phone, so that the lettering is legible there. Wider screens show two abreast.
_INCHES = (4.4, 2.7)
_AXES_BOX = (0.135, 0.175, 0.835, 0.79)
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 10,
    "text.parse_math": False,
    "axes.unicode_minus": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": MUTED,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": RULE,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.left": False,
    "lines.linewidth": 1.7,
    "lines.markersize": 4,
}
# Page-wide styles and the ids that every figure repeats would clash between figures.
_NOT_FOR_INLINING = re.compile(r'<(style|metadata)\b.*?</\1>|(?<=<g) id="[^"]*"', re.DOTALL)


@dataclass(frozen=True, slots=True)
class Chart:
    """A drawing with its caption. Users' names stay out of the drawing and go in `legend`."""

    title: str
    svg: Markup
    legend: dict[str, Pen] = field(default_factory=dict)
    note: str = ""


def drawn(title: str, draw: Callable[[Axes], None]) -> Markup:
    """The SVG of what `draw` puts on fresh axes, whatever the user's own matplotlib settings."""
    document = io.StringIO()
    with matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": title}]):
        figure = Figure(figsize=_INCHES)
        axes = figure.add_axes(_AXES_BOX)
        axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
        draw(axes)
        figure.savefig(document, format="svg", transparent=True)
    body = _NOT_FOR_INLINING.sub("", document.getvalue().partition("<svg")[2].partition(">")[2])
    width, height = (round(72 * inches, 1) for inches in _INCHES)
    opening = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {} {}">')
    return opening.format(printable(title), width, height) + Markup(themed(body))


def trace(axes: Axes, x: list[float], y: list[float], pen: Pen, *, dots: bool = False) -> None:
    """One arm's line. NaN leaves a gap in it."""
    dash = (0, pen.dash) if pen.dash else "solid"
    axes.plot(x, y, color=pen.colour, linestyle=dash, marker="o" if dots else "", clip_on=False)


def percent_axis(axes: Axes) -> None:
    """Label the upright axis, which holds shares, in percent from zero."""
    axes.set_ylim(0, max(axes.dataLim.ymax, 0.01))
    axes.set_ylim(top=axes.get_yticks()[-1])
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
