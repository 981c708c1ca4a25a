"""The passes over a table that precede a fit."""
