"""k-means: the default fit, Lloyd, MacQueen and Hartigan-Wong. Start reading at `fit`."""
