"""Seeding the global random generators, which plugins may use."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np


def seed_everything(seed: int) -> None:
    """Seed the global generators of Python, NumPy and, if it is loaded, torch with `seed`."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch = sys.modules.get("torch")  # it is preloaded for every plugin that imports it
    if torch:
        torch.manual_seed(seed)


@contextmanager
def preserve_random_states() -> Iterator[None]:
    """Restore the generators that `seed_everything` seeds, when the block ends."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        torch = sys.modules.get("torch")
        if torch:
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        yield
