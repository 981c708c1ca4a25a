"""The scikit-learn classes: they validate, delegate and store."""
