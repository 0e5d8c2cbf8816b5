"""The fingerprint of the core, which is part of every cache key."""

import pytest

from bearingbench.cache import fingerprint


def test_core_fingerprint_rejects_pattern_that_matches_no_file(monkeypatch):
    monkeypatch.setattr(fingerprint, "CORE_PATTERNS", ("api/*.py", "moved/*.py"))
    with pytest.raises(RuntimeError, match="'moved/"):
        _ = fingerprint.Fingerprinter({}).core_key
