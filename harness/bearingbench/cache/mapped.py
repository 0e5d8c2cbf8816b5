"""The entries that this process keeps open, within limits on descriptors and resident pages."""

from collections import OrderedDict
from collections.abc import Callable

from bearingbench.cache.entries import CacheEntry, read_entry

_MAX_OPEN_ENTRIES = 400  # each holds a file descriptor
_MAX_RESIDENT_BYTES = 128 << 20
_open_entries: OrderedDict[str, CacheEntry] = OrderedDict()  # least recently used first
_resident_entries: dict[str, CacheEntry] = {}  # those used since their pages were last released


def open_entry(kind: str, key: str, compute_entry: Callable[[], CacheEntry]) -> CacheEntry:
    """Return the entry of this `kind` and `key`. On a cache miss, call `compute_entry`."""
    if key not in _open_entries:
        _open_entries[key] = read_entry(kind, key) or compute_entry()
        if len(_open_entries) > _MAX_OPEN_ENTRIES:
            evicted_key, _ = _open_entries.popitem(last=False)
            _resident_entries.pop(evicted_key, None)
    _open_entries.move_to_end(key)
    if key not in _resident_entries:
        _limit_resident_pages()
        _resident_entries[key] = _open_entries[key]
    return _open_entries[key]


def close_entries() -> None:
    """Drop the references to all open entries."""
    _open_entries.clear()
    _resident_entries.clear()


def _limit_resident_pages() -> None:
    """Release mapped pages if they may exceed the limit, since they count as the cell's memory."""
    if sum(entry.array.nbytes for entry in _resident_entries.values()) > _MAX_RESIDENT_BYTES:
        for entry in _resident_entries.values():
            entry.release_pages()
        _resident_entries.clear()
