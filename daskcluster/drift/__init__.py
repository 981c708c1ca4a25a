"""Comparing a run with a previous result: stable ids, and whether the rows have changed."""
