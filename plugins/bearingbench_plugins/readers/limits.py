"""The size limit of one recording, applied to what a file declares before anything is allocated."""

import bearingbench as bb

SAMPLE_BYTES = 4  # signals are held as float32, however compactly a file stores them


def validate_size(path: str, byte_count: int) -> None:
    """Raise an `InputError` if the file at `path` declares a `byte_count` over the limit."""
    if byte_count > bb.Readers.max_file_bytes:
        raise bb.InputError(
            f"{path}: unpacked, it is {format_size(byte_count)}, over the limit of "
            f"{format_size(bb.Readers.max_file_bytes)} for one recording. Split it into "
            "shorter recordings."
        )


def get_array_bytes(value_count: int, item_size: int) -> int:
    """Return the memory that `value_count` values of `item_size` bytes need once they are read."""
    return value_count * max(item_size, SAMPLE_BYTES)


def format_size(byte_count: float) -> str:
    """Return `byte_count` as text such as "8 GB" or "11.2 GB"."""
    return f"{round(byte_count / 2**30, 1):g} GB"
