"""Model files of earlier formats, as records of today's."""

from typing import Any

import numpy as np


def model_from_format_1(about: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Format 1 had a fixed set of arrays, and a result's features and baseline as JSON."""

    def under(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}

    header = about["header"]
    model = {"kind": "centers", "centers": arrays["centers"], "metric": about["metric"]}
    if "prices" in arrays:
        model |= {"kind": "priced", "prices": arrays["prices"]}
    elif tree := under("tree."):
        model |= {"kind": "tree", "tree": tree}
    if "estimator" not in header:
        return {"model": model, **_result_from_format_1(header["features"], header["profile"])}
    fit = header["fit"] | {"sizes": arrays["extra.sizes"], "weights": arrays["extra.weights"]}
    fit |= {"stream": under("extra.stream.") or None, "leaves": under("extra.summary.") or None}
    return header | {
        "model": model,
        "fit": fit,
        "parameters": header["parameters"] | under("extra.parameter."),
    }


def _result_from_format_1(features: dict[str, Any], profile: dict[str, Any]) -> dict[str, Any]:
    baseline: dict[str, Any] = {
        name: np.array(profile[name]) for name in ("ids", "sizes", "centers", "radii")
    }
    baseline |= {
        "reach": profile["reach"],
        "regions": {name: np.array(values) for name, values in profile["regions"].items()},
        "coverage": {"rows": sum(profile["sizes"]), "missing": None},
    }
    return {
        "features": {name: value for name, value in features.items() if name != "format_version"},
        "baseline": baseline,
        "precedence": np.arange(len(profile["ids"])),
    }
