"""Content fingerprints: hashes of the samples after a signal's peaks, which survive trimming."""

import numpy as np

_SEGMENT_LENGTH = 32  # samples
_SEGMENT_OFFSETS = np.arange(_SEGMENT_LENGTH)
# Pseudorandom odd multipliers. Products and sums wrap around at 64 bits.
_HASH_WEIGHTS = np.cumprod(np.full(_SEGMENT_LENGTH, 0x9E3779B97F4A7C15, np.uint64))
_HEX_DIGITS_PER_HASH = 16
_MIN_DISTINCT_VALUES = 7  # flat or coarsely quantized segments recur by chance


def compute_fingerprints(values: np.ndarray) -> str:
    """Return the concatenated hexadecimal hashes of the segment after the peak of each block.

    Wherever the blocks of a trimmed copy start, about two thirds of its peaks are the original's.

    Args:
        values: One float32 channel, of shape (samples,).
    """
    block_length = min(max(len(values) // 256, 256), 2048)
    block_count = (len(values) - _SEGMENT_LENGTH) // block_length
    if block_count < 1:
        return ""
    blocks = values[: block_count * block_length].reshape(block_count, block_length)
    peaks = blocks.argmax(axis=1) + np.arange(0, blocks.size, block_length)
    segments = values.view(np.uint32)[peaks[:, None] + _SEGMENT_OFFSETS]
    sorted_segments = np.sort(segments, axis=1)
    distinct_counts = (sorted_segments[:, 1:] != sorted_segments[:, :-1]).sum(axis=1) + 1
    hashes: np.ndarray = segments[distinct_counts >= _MIN_DISTINCT_VALUES] @ _HASH_WEIGHTS
    return hashes.tobytes().hex()


def find_overlapping_records(fingerprints: list[str]) -> list[list[int]]:
    """Return each set of record indices that share a hash, given each record's `fingerprints`."""
    hashes = np.frombuffer(bytes.fromhex("".join(fingerprints)), np.uint64)
    sorted_hashes = np.sort(hashes)
    repeated = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
    if not len(repeated):
        return []
    hash_counts = [len(text) // _HEX_DIGITS_PER_HASH for text in fingerprints]
    record_indices = np.repeat(np.arange(len(fingerprints)), hash_counts)
    is_repeated = np.isin(hashes, repeated)
    pairs = zip(hashes[is_repeated].tolist(), record_indices[is_repeated].tolist(), strict=True)
    indices_by_hash: dict[int, set[int]] = {}
    for hash_value, index in pairs:
        indices_by_hash.setdefault(hash_value, set()).add(index)
    overlaps = {frozenset(indices) for indices in indices_by_hash.values() if len(indices) > 1}
    return sorted(map(sorted, overlaps))
