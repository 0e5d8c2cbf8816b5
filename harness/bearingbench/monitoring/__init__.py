"""Monitoring a machine with a fitted detector: export, score, verdicts, history and evidence."""
