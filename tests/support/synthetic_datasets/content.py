"""Paths and random content for synthetic files."""

from importlib import import_module
from itertools import product

import numpy as np

SPEC_DIRECTORY = import_module("bearing_datasets.build").DATASETS_DIR
HOURS = "10|11|12|13|14|15|16|17|18|19"


def expand_pattern(pattern, *alternatives):
    """Format `pattern` with every combination of `alternatives`, each separated by "|"."""
    combinations = product(*(text.split("|") for text in alternatives))
    return [pattern.format(*combination) for combination in combinations]


class NoiseGenerator:
    """Makes Gaussian noise of `sample_count` rows, in the structures that the builders read."""

    def __init__(self, sample_count):
        self.rng = np.random.default_rng(0)
        self.sample_count = sample_count

    def __call__(self, *shape):
        return self.rng.normal(size=(self.sample_count, *shape))

    def make_table(self, column_count, header="", separator=","):
        row_format = separator.join(["%.4f"] * column_count) + "\n"
        return header + (row_format * self.sample_count) % tuple(
            self(column_count).ravel().tolist()
        )

    def make_headed_table(self, columns, separator=","):
        """Return delimited text. `columns` is a count, or the names separated by spaces."""
        names = columns.split() if isinstance(columns, str) else [f"c{i}" for i in range(columns)]
        return self.make_table(len(names), separator.join(names) + "\n", separator)

    def make_variables(self, names, **other_variables):
        return {name: self() for name in names.split()} | other_variables

    def make_testlab_struct(self, column_count):
        return {"Signal": {"y_values": {"values": self(column_count)}}}
