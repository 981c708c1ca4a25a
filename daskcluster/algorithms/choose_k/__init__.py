"""Choosing the number of clusters. Start reading at `sweep`."""
