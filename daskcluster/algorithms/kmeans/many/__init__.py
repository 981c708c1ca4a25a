"""The default fit where centers are many: a search whose cost per row hardly grows with their number."""
