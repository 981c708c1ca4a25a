"""A cube's map of labels, thinned to a size that a page can hold."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from daskcluster.report.figure import Figure, axis, color, figure, literal
from daskcluster.wording import listing

_MOST_PIXELS = 500  # along each side
_MAP_HEIGHT, _STRIP_HEIGHT = 560, 140
_EASTWARD = ("x", "lon", "longitude")


class Side(NamedTuple):
    name: str
    places: np.ndarray
    has_coordinates: bool  # else the places count the pixels


class Overview(NamedTuple):
    ids: np.ndarray  # below 0 where a pixel has no cluster
    sides: list[Side]  # down and across, or only across
    caption: str

    @classmethod
    def of(cls, labels: np.ndarray, sizes: Mapping[str, int], axes: Mapping[str, np.ndarray]) -> "Overview":
        """The last two dimensions of `labels`, which are flat, at the first step of any others."""
        hidden, shown = list(sizes)[:-2], list(sizes)[-2:]
        shape = [sizes[name] for name in shown]
        step = math.ceil(max(shape) / _MOST_PIXELS)
        ids = np.array(labels[: math.prod(shape)].reshape(shape)[(slice(0, None, step),) * len(shape)])
        sides = []
        for name in shown:
            # Longitudes that jump at the date line cannot be an axis.
            is_axis = name in axes and set(np.sign(np.diff(axes[name].astype(float)))) in ({1}, {-1})
            sides.append(Side(name, (axes[name] if is_axis else np.arange(sizes[name]))[::step], is_axis))
        if shown[0].lower() in _EASTWARD:
            ids, sides = ids.T, sides[::-1]
        sentences = [
            *([f"This is the first step of {listing(hidden)}."] if hidden else []),
            *([f"One pixel in {step:,} along each side is shown."] if step > 1 else []),
            *(["Blank pixels have no cluster."] if (ids < 0).any() else []),
        ]
        return cls(ids, sides, " ".join(sentences))

    def chart(self) -> Figure:
        ids, across, down = np.atleast_2d(self.ids), self.sides[-1], self.sides[0]
        present = np.unique(ids[ids >= 0]).tolist()
        top = max(present, default=0) + 1
        trace = {
            "type": "heatmap",
            "z": np.where(ids < 0, np.array(None), ids.astype(object)).tolist(),
            "x": across.places.tolist(),
            "zmin": 0,
            "zmax": top,
            "colorscale": [[id / top, color(id)] for id in sorted({0, *present, top})],
            "showscale": False,
            "hoverongaps": False,
            "hovertemplate": "cluster %{z}<extra></extra>",
        }
        plain = {"showgrid": False, "constrain": "domain", "exponentformat": "none"}
        xaxis = axis(literal(across.name), **plain)
        if len(self.sides) == 1:
            return figure([trace], _STRIP_HEIGHT, xaxis=xaxis, yaxis={"visible": False})
        # Pixels are square, whatever the units. Without coordinates the first row is on top, as in an image.
        pitches = [
            abs(np.diff(side.places.astype(float)).mean()) if len(side.places) > 1 else 1
            for side in self.sides
        ]
        yaxis = axis(
            literal(down.name),
            scaleanchor="x",
            scaleratio=float(pitches[1] / pitches[0]),
            autorange=down.has_coordinates or "reversed",
            **plain,
        )
        return figure([trace | {"y": down.places.tolist()}], _MAP_HEIGHT, xaxis=xaxis, yaxis=yaxis)
