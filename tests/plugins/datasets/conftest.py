from functools import cache

import pytest
from support import synthetic_datasets


@pytest.fixture(scope="session")
def build_shared_dataset(tmp_path_factory):
    """Return a function that builds a synthetic public dataset once for each set of arguments."""

    @cache
    def build_once(name, **parameters):
        return synthetic_datasets.build_dataset(name, tmp_path_factory.mktemp(name), **parameters)

    return build_once


@pytest.fixture
def use_dataset(build_shared_dataset, monkeypatch):
    """Return a function that makes one synthetic dataset available to `public`, and returns it."""

    def activate_dataset(name, **parameters):
        dataset = build_shared_dataset(name, **parameters)
        monkeypatch.setenv("BEARING_DATASETS_ROOT", str(dataset.path.parent))
        return dataset

    return activate_dataset
