"""Which columns are clustered, and how they become numbers."""
