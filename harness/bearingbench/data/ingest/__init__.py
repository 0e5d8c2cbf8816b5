"""From a dataset to its usable records: scan, parse, validate, deduplicate and label."""
