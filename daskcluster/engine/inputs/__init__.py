"""How arrays and data frames become a Source of chunks."""
