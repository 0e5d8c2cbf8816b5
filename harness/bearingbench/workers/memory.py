"""The memory of this process, and of the machine."""

import ctypes
import os
import sys
from contextlib import suppress
from typing import NamedTuple


def get_total_memory() -> int:
    """Return the physical memory of the machine in bytes."""
    if sys.platform == "linux":  # importing psutil would dominate a cached run
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    import psutil

    return int(psutil.virtual_memory().total)


class MemoryUsage(NamedTuple):
    """Resident bytes: all, those not backed by a file, and the peak of all since `reset_peak`."""

    total: int
    private: int
    peak: int


def reset_peak() -> None:
    """Release free heap pages, whose reuse would not count as growth, and restart the peak."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # musl has no malloc_trim
            ctypes.pythonapi.malloc_trim(0)
        with suppress(OSError), open("/proc/self/clear_refs", "wb", buffering=0) as file:
            file.write(b"5")


def get_memory_usage() -> MemoryUsage:
    """Return the memory of this process. Only Linux reports `private` and `peak` separately."""
    if sys.platform != "linux":
        import psutil

        total = psutil.Process().memory_info().rss
        return MemoryUsage(total, total, total)
    with open("/proc/self/status", "rb", buffering=0) as file:
        status = file.read(4096)
    keys = b"VmRSS:", b"RssAnon:", b"VmHWM:"
    return MemoryUsage(*(int(status.partition(key)[2].split(None, 1)[0]) << 10 for key in keys))
