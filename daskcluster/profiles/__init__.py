"""What is added up about labelled rows: sizes, means, samples, and what sets each cluster apart."""
