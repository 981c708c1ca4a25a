"""Tables to rows, columns to features, and labelled rows back to files."""
