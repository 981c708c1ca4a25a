"""Files on any fsspec storage: paths, atomic writes, and the model file."""
