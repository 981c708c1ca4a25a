"""Reading one column's cells as numbers, vectors or categories."""
