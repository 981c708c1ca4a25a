"""Pictures of sampled rows: a scatter plot, and a map."""

import numpy as np

from daskcluster.engine.blocks import stack
from daskcluster.profiles.digest import sampling_keys
from daskcluster.profiles.matrices import Matrix, lengths, to_dense
from daskcluster.report.content import Content
from daskcluster.report.figure import INK, Figure, axis, color, figure, literal, rounded

PICTURE_ROWS = 3000
PICTURE_HEIGHT, MAP_HEIGHT = 440, 520
NAMED_CLUSTERS = 40


def map_chart(result: Content, shown: np.ndarray) -> Figure | None:
    """Sampled rows by longitude and latitude, if those are features."""
    space = result.space
    if "latitude" not in space.kinds:
        return None
    chosen, named, values = _sampled(result, shown)
    latitudes, longitudes = to_dense(
        values[:, [space.kinds.index(kind) for kind in ("latitude", "longitude")]]
    ).T
    # The map is cut at the widest gap between longitudes, so that places across the date line stay together.
    rising = np.sort(longitudes)
    west = rising[(np.diff(rising, append=rising[0] + 360).argmax() + 1) % len(rising)]
    plane = np.column_stack([(longitudes - west) % 360 + west, latitudes])
    # A degree of longitude is shorter than one of latitude, by the cosine of the latitude.
    ratio = 1 / max(np.cos(np.radians(np.median(latitudes))), 0.1)
    return figure(
        _scatter(result, chosen, named, plane),
        MAP_HEIGHT,
        xaxis=axis("Degrees east"),
        yaxis=axis("Degrees north", scaleanchor="x", scaleratio=float(ratio)),
    )


def _sampled(result: Content, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray, Matrix]:
    """The sampled rows to draw, the clusters to mark, and the values of both in the input's units."""
    digest = result.digest
    chosen = np.argsort(sampling_keys(digest.sample.numbers))[:PICTURE_ROWS]
    named = shown[digest.sizes[shown] > 0] if len(shown) <= NAMED_CLUSTERS else shown[:0]
    return (
        chosen,
        named,
        result.space.to_input(stack([digest.sample.cells[chosen].astype(np.float64), digest.means[named]])),
    )


def picture(result: Content, shown: np.ndarray) -> tuple[Figure, str]:
    """A scatter plot of sampled rows, and its caption."""
    digest, space = result.digest, result.space
    chosen, named, values = _sampled(result, shown)
    total = digest.sizes.sum()
    caption = f"All {total:,} rows" if len(chosen) == total else f"A random {len(chosen):,} of the rows"

    titles = [literal(name) for name in space.names[:2]]
    if len(space.names) == 1:
        heights = np.append(np.linspace(-1, 1, len(chosen)), np.zeros(len(named)))
        plane = np.column_stack([to_dense(values), heights])
        caption += ", spread out vertically at random."
    elif len(space.names) == 2:
        plane = to_dense(values)
        caption += "."
    elif space.sparse:
        plane, titles = _by_likeness(result, values, shown, len(chosen)), ["", ""]
        caption += ", placed by how much they have in common with each cluster."
    else:
        points = space.to_points(values)
        if space.metric == "cosine":
            # The middle of a cloud of unit vectors lies inside the sphere, at their mean cosine.
            points[len(chosen) :] *= 1 - digest.spreads[named, None]
        plane, titles, kept = _project(points, len(chosen), () if result.topics else space.names)
        caption += (
            f", on their two principal components, which hold {kept:.0%} of the variance. "
            "Clusters that overlap here may be apart in other directions."
        )

    vertical = axis(titles[1]) if len(titles) > 1 else axis(visible=False)
    traces = _scatter(result, chosen, named, plane)
    return figure(traces, PICTURE_HEIGHT, xaxis=axis(titles[0]), yaxis=vertical), caption


def _by_likeness(result: Content, values: Matrix, shown: np.ndarray, n_rows: int) -> np.ndarray:
    """Sparse rows have no main directions to speak of, but their products with the centers have."""
    space, digest = result.space, result.digest
    points, centers = space.to_points(values), space.to_points(space.to_input(digest.means[shown]))
    products = to_dense(points @ centers.T)
    products /= np.maximum(lengths(products), 1e-300)[:, None]  # else most rows would crowd at the origin
    products = np.pad(products, ((0, 0), (0, 1)))  # a second column, even for one cluster
    return _project(products, n_rows, ())[0]


def _scatter(result: Content, chosen: np.ndarray, named: np.ndarray, plane: np.ndarray) -> list[Figure]:
    """Dots for the chosen rows and badges for the named clusters, at their places in `plane`."""
    digest = result.digest
    ids = result.ids[digest.sample.labels[chosen]]
    x, y = (np.array(rounded(coordinates, 6)) for coordinates in plane.T)
    colors = np.array([color(cluster) for cluster in ids.tolist()])
    rows = np.column_stack([ids, digest.sample.numbers[chosen] + 1])
    dots = {
        "type": "scatter",
        "mode": "markers",
        "x": x[: len(chosen)].tolist(),
        "y": y[: len(chosen)].tolist(),
        "customdata": rows.tolist(),
        "marker": {"color": colors.tolist(), "size": 8 if len(chosen) < 500 else 5.5, "opacity": 0.65},
        "hovertemplate": "Row %{customdata[1]:,}, cluster %{customdata[0]}<extra></extra>",
    }
    named_ids = result.ids[named].tolist()
    badges = {
        "type": "scatter",
        "mode": "markers+text",
        "x": x[len(chosen) :].tolist(),
        "y": y[len(chosen) :].tolist(),
        "text": [str(cluster) for cluster in named_ids],
        "textfont": {"color": INK, "weight": 700},
        "marker": {
            "color": "white",
            "size": 24,
            "line": {"color": list(map(color, named_ids)), "width": 2.5},
        },
        "cliponaxis": False,
        "hovertemplate": "Center of cluster %{text}<extra></extra>",
    }
    return [dots, badges]


def _project(points: np.ndarray, n_rows: int, names: tuple[str, ...]) -> tuple[np.ndarray, list[str], float]:
    """Project onto the principal components of the first `n_rows` points; name them; give their variance.

    Without `names` of the features, the components are only numbered.
    """
    points = points - points[:n_rows].mean(axis=0)
    rows = points[:n_rows]
    # Subspace iteration (Halko, Martinsson and Tropp, 2011): a full SVD of 2000 features takes seconds.
    basis = np.random.default_rng(0).standard_normal((points.shape[1], min(points.shape[1], 12)))
    for _ in range(4):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    reduced = rows @ basis
    variances, rotation = np.linalg.eigh(reduced.T @ reduced)
    components = (basis @ rotation[:, :-3:-1]).T

    titles = []
    for number, component in enumerate(components, start=1):
        leading = np.argsort(-abs(component), kind="stable")[:2]
        component *= np.sign(component[leading[0]])
        trends = (f"{'higher' if component[f] >= 0 else 'lower'} {literal(names[f], 20)}" for f in leading)
        titles.append(f"Component {number}" + (f" →<br>{', '.join(trends)}" if names else ""))
    total = np.square(rows).sum()
    return points @ components.T, titles, float(variances[-2:].sum() / total) if total else 1.0
