"""Trees of clusters, built on a k-means summary of the rows. Start reading at `fit`."""
