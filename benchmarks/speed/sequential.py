"""Measure the harness's overhead per call of a sequential detector. Usage: sequential.py

The detector does almost no work, so its whole scoring time counts as overhead.
"""

import numpy as np
from timing import print_table, use_temporary_directory

import bearingbench as bb

SNAPSHOT_COUNT = 2000


def create_detector(view: str) -> type:
    """Return a sequential detector class, named `view`, that only loads that view."""

    @bb.detector(view, needs=view, deterministic=True, trained=False, sequential=True)
    class ConstantDetector:
        def score(self, windows: bb.Windows) -> np.ndarray:
            return np.zeros(len(getattr(windows, view)))

    return ConstantDetector


def main() -> None:
    rows = []
    for perturbations in ([], ["impacts", "wear", "spike"]):
        benchmark = {
            "datasets": [{"use": "sim-rolling", "snapshots": SNAPSHOT_COUNT, "window": "record"}],
            "preprocessors": ["statistics"],
            "detectors": [create_detector("features"), create_detector("signal")],
            "perturbations": perturbations,
        }
        with use_temporary_directory():
            cells = bb.run(benchmark, jobs=1, report=False, progress=False).cells
        for view, seconds in cells.groupby("detector").score_seconds_per_window.min().items():
            rows.append((view, ", ".join(perturbations) or "none", 1e6 * seconds))
    print_table(["view", "perturbations", "µs per snapshot"], rows)


if __name__ == "__main__":
    main()
