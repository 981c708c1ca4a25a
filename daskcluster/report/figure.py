"""The parts that the charts share. A figure is plain data, which plotly.js draws in the reader's browser."""

import html
from typing import Any

import numpy as np

Figure = dict[str, Any]

INK, MUTED, FAINT, GRID = "#1d2733", "#5d6b7a", "#b4bec9", "#e9edf1"
PALETTE = (
    *("#3b74c4", "#ee8a2f", "#2fa37c", "#d9506a", "#8a63c9", "#d6b022"),
    *("#35b3cf", "#a0694b", "#e283c0", "#82ad3a", "#30497d", "#7f8b98"),
)


def color(cluster_id: int) -> str:
    """A cluster's color follows its id, so that it is the same from day to day."""
    return PALETTE[cluster_id % len(PALETTE)]


def shorten(text: str, length: int) -> str:
    """Cut from the middle: names that differ tend to do so at an end."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-(length // 2 - 1) :]}"


def literal(text: str, length: int = 36) -> str:
    """Users' text for a chart, where plotly.js would read tags and entities in it."""
    return html.escape(shorten(text, length), quote=False)


def rounded(values: Any, digits: int = 4) -> list[Any]:
    """Numbers for JSON, to `digits` digits of their range; None in place of any that is not finite."""
    array = np.asarray(values, dtype=np.float64)
    finite = np.isfinite(array)
    half_range = np.ptp(array[finite] / 2) if finite.any() else 0  # the whole may overflow
    if half_range > 1e-100:
        array = array.round(digits - int(np.log10(half_range) + np.log10(2)))
    return np.where(finite, array.astype(object), np.array(None)).tolist()


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    return {
        "title": {"text": title, "standoff": 8, "font": {"size": 12}},
        "automargin": True,
        "gridcolor": GRID,
        "zeroline": False,
        **settings,
    }


def figure(traces: list[dict[str, Any]], height: int, **layout: Any) -> Figure:
    return {
        "data": traces,
        "layout": {
            "height": height,
            "margin": {"l": 8, "r": 32, "t": 24, "b": 8},
            "modebar": {"orientation": "v"},  # in the right margin, where it covers nothing
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": MUTED},
            "showlegend": False,
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
            "hovermode": "closest",
            **layout,
        },
    }
