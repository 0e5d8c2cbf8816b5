"""`bearingbench cache`."""

from argparse import ArgumentParser

SUMMARY = "show the size of the cache, or clear it"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("action", choices=("info", "clear"))


def run_command(action: str) -> int:
    """Print the size of the cache, after emptying it if `action` is "clear", and return 0."""
    from bearingbench.cache import entries
    from bearingbench.cache.sizes import format_size

    if action == "clear":
        entries.trim_cache(0)
    usage = entries.get_usage()
    total_bytes = sum(byte_count for _, byte_count in usage.values())
    size_limit = format_size(entries.get_size_limit())
    print(f"{entries.get_cache_directory()}: {format_size(total_bytes)} of at most {size_limit}")
    for kind, (entry_count, byte_count) in usage.items():
        print(f"  {kind:8} {entry_count:7} entries  {format_size(byte_count)}")
    return 0
