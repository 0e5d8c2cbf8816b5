"""Text that the titles of all figures share."""

import bearingbench as bb


def format_dataset_name(run: bb.Run, dataset: str) -> str:
    """Return the name `dataset`, followed by "(simulated)" if it is simulated in `run`."""
    is_simulated = run.info["datasets"][dataset]["simulated"]
    return f"{dataset} (simulated)" if is_simulated else dataset
