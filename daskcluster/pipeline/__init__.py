"""From a table to described clusters: read, prepare, fit, label, describe. Start reading at `steps`."""
