from pathlib import Path

import pytest

import bearingbench as bb
from bearingbench_plugins.readers.formats import bearingbench_readers


@pytest.fixture
def readers():
    return bb.Readers(bearingbench_readers())


@pytest.fixture
def read_file(readers):
    """Return a function that reads a file, after writing `content` to it if that is given."""

    def write_and_read(path, content=None):
        if content is not None:
            Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
        return next(readers.read([path]))

    return write_and_read
