"""Which cache entries a run may reuse: `--force`, and `--resume` after an interruption."""

import os
import time
from typing import Self

from bearingbench.cache import entries
from bearingbench.cache.keys import compute_key


class ResumeState:
    """A context that sets the cache's read policy, and keeps a checkpoint until the run finishes.

    Output that is not cacheable is keyed on `token`, so only a run that restores the token from
    the checkpoint can reuse it.

    Args:
        identity: A value that is equal for runs of the same benchmark and output directory.
        force: Whether to ignore the cache entries that are older than this run.
        resume: Whether to continue from the checkpoint of an interrupted run, if there is one.
    """

    def __init__(self, identity: object, force: bool, resume: bool) -> None:
        self._key = compute_key("unfinished", identity)
        self.token = os.urandom(16).hex()
        self._read_policy = entries.ReadPolicy(time.time(), force)
        checkpoint = entries.read_entry("scores", self._key) if resume else None
        if not checkpoint:
            return
        previous_policy = entries.ReadPolicy(*checkpoint.metadata["horizon"])
        if previous_policy.force:
            self._read_policy = previous_policy
        if previous_policy.force or not force:
            self.token = checkpoint.metadata["token"]

    def __enter__(self) -> Self:
        entries.read_policy = self._read_policy
        return self

    def __exit__(self, *exception: object) -> None:
        entries.read_policy = entries.ReadPolicy()

    def write_checkpoint(self) -> None:
        """Record in the cache that the run has started."""
        checkpoint = {"token": self.token, "horizon": self._read_policy}
        entries.write_entry("scores", self._key, checkpoint)

    def remove_checkpoint(self) -> None:
        """Record that the run has finished, so that `--resume` has nothing to continue."""
        entries.remove_entry("scores", self._key)
