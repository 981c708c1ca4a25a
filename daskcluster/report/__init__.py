"""What a result says about its clusters: the digest of the labelled rows, and the page made from it."""
