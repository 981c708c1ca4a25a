"""The pipeline from Python: `fit_table`, its result, and `load_model`."""
