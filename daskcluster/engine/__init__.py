"""Rows spread over threads or workers, and the few operations that algorithms use on them."""

from typing import Literal, get_args

Metric = Literal["euclidean", "cosine"]
METRICS: tuple[Metric, ...] = get_args(Metric)
