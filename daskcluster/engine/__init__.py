"""Rows spread over threads or workers, and the few verbs that algorithms use on them."""

METRICS = ("euclidean", "cosine")
