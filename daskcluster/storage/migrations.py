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
        return model | _result_from_format_1(header["features"], header["profile"])
    fit = header["fit"] | {"sizes": arrays["extra.sizes"], "weights": arrays["extra.weights"]}
    fit |= {"stream": under("extra.stream.") or None, "leaves": under("extra.summary.") or None}
    return header | {
        **model,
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
        "features": _features_from_format_1(features),
        "baseline": baseline,
        "precedence": np.arange(len(profile["ids"])),
        "names": [],
    }


def _features_from_format_1(features: dict[str, Any]) -> dict[str, Any]:
    """Each feature held its own lists of numbers, and one scale stood for all."""
    used = []
    for old in features["used"]:
        feature = {name: old[name] for name in ("column", "kind", "origin")} | {"width": len(old["center"])}
        # A vector was scaled only on request, which the record does not tell from the default.
        unscaled = old["kind"] != "number" and not any(old["center"]) and set(old["spread"]) == {1}
        feature["scaling"] = "none" if unscaled else features["scale"]
        used.append(feature | ({"categories": old["categories"]} if old["kind"] == "category" else {}))
    record = {name: features[name] for name in ("left_out", "scale", "missing", "weight_column", "dtype")}
    for name in ("center", "spread", "mean"):
        record[name] = np.concatenate([old[name] for old in features["used"]], dtype=np.float64)
    return record | {"used": used, "na_values": {"common": features["na_values"], "by_column": {}}}
