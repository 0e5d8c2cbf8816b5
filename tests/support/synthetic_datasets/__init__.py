"""Noise in the file layout of each public dataset, built by that dataset's own builder."""

from support.synthetic_datasets.building import build_dataset

__all__ = ["build_dataset"]
