"""Inversion counts of many series at once."""

import numpy as np

_WORD_BITS = 64


def count_inversions(series: np.ndarray) -> np.ndarray:
    """Count the pairs i < j with row[i] > row[j] in each row of `series` (rows, values).

    A tied pair counts as one half. It takes O(n log n): one sort, then one pass per bit of the
    ranks.
    """
    order, sorted_keys = _sort_stably(series)
    tie_count: np.ndarray = np.zeros(len(series))
    equals_previous = sorted_keys[:, 1:] == sorted_keys[:, :-1]
    if equals_previous.any():
        indices = np.arange(1, series.shape[1], dtype=np.int32)
        tie_starts = np.maximum.accumulate(np.where(equals_previous, 0, indices), axis=1)
        tie_count = (indices - tie_starts).sum(axis=1)
    return np.asarray(_count_permutation_inversions(order) + tie_count / 2)


def _sort_stably(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's stable argsort, and sorted keys that are equal where the values are."""
    if series.dtype != np.float32:
        order = np.argsort(series, axis=1, kind="stable")
        return order, np.take_along_axis(series, order, axis=1)
    # A value and its index fit in one int64, and sorting those is many times faster than argsort.
    bits = (series + np.float32(0)).view(np.int32)  # adding 0 turns -0.0 into 0.0
    monotonic_bits = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    keys = monotonic_bits.astype(np.int64) << 32 | np.arange(series.shape[1])
    keys.sort(axis=1)
    return keys.astype(np.int32), keys >> 32


def _count_permutation_inversions(permutations: np.ndarray) -> np.ndarray:
    """Partition the values by their top bit until each group fits in the bits of one word."""
    row_count, length = permutations.shape
    padded_length = max(_WORD_BITS, 1 << (length - 1).bit_length())
    dtype = np.int16 if padded_length < 1 << 15 else np.int32
    values: np.ndarray = np.empty((row_count, padded_length), dtype)
    values[:, :length] = permutations
    values[:, length:] = np.arange(length, padded_length)
    values = values.ravel()
    between_groups = np.zeros(row_count)
    group_size = padded_length
    while group_size > _WORD_BITS:
        half = group_size // 2
        is_high = (values & half).astype(bool)
        low_indices, high_indices = np.flatnonzero(~is_high), np.flatnonzero(is_high)
        # In a group, the k-th low value at index p comes after p - k high values.
        index_sums = (low_indices & (group_size - 1)).reshape(-1, half).sum(axis=1)
        between_groups += (index_sums - half * (half - 1) // 2).reshape(-1, row_count).sum(axis=0)
        values = np.concatenate([values.take(low_indices), values.take(high_indices)])
        group_size = half
    ranks = (values & (_WORD_BITS - 1)).reshape(-1, _WORD_BITS).T.astype(np.uint64, order="C")
    seen_ranks = np.bitwise_or.accumulate(np.uint64(1) << ranks, axis=0)
    within_groups = np.bitwise_count(seen_ranks >> ranks).sum(axis=0, dtype=int) - _WORD_BITS
    return np.asarray(between_groups + within_groups.reshape(-1, row_count).sum(axis=0))
