"""Preprocessors and a detector: fit, score, serialize. Nothing here depends on a split."""
