"""k-means with bounds on the clusters' sizes. Start reading at `fit`."""
