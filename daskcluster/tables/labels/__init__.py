"""Labelling every row, and writing it beside its own columns."""
