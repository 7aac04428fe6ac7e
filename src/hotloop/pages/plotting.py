"""The look of all plots, and a plot as SVG to put inline."""

import functools
import io
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec

import matplotlib
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

P = ParamSpec("P")
INK, GREY, BLUE, GREEN, ORANGE = "#1f2733", "#8a93a0", "#2f6fb3", "#2a9d78", "#d9480f"
PURPLE, OCHRE = "#8a5cc2", "#b58900"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none", "text.parse_math": False, "font.size": 9, "text.color": INK,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"], "figure.constrained_layout.use": True,
    "axes.edgecolor": "#c9ced6", "axes.labelcolor": INK, "axes.spines.top": False, "axes.spines.right": False,
    "axes.grid": True, "axes.axisbelow": True, "axes.titlesize": 9.5, "axes.titlelocation": "left",
    "grid.color": "#eceef1", "xtick.color": "#5b6573", "ytick.color": "#5b6573", "legend.frameon": False,
}  # fmt: skip


def svg(draw: Callable[P, Figure]) -> Callable[P, Markup]:
    @functools.wraps(draw)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Markup:
        text = io.StringIO()
        style: dict[Any, Any] = {**STYLE, "svg.hashsalt": draw.__name__}
        with matplotlib.rc_context(style), warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Glyph .* missing"
            )  # The browser draws the text, in its own fonts.
            blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            draw(*args, **kwargs).savefig(text, format="svg", metadata=blank, transparent=True)
        # matplotlib has escaped the labels.
        return Markup("<svg" + text.getvalue().partition("<svg")[2])

    return wrapper


def error_bars(values: pd.Series, low: pd.Series, high: pd.Series) -> list[pd.Series]:
    """Intervals as Matplotlib takes them."""
    return [(values - low).clip(0), (high - values).clip(0)]
