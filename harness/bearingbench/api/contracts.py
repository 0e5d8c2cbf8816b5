"""The kinds of plugin, as typed protocols. A plugin need not inherit from them."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from bearingbench.api.outcome import Outcome
from bearingbench.api.records import Record, Signal
from bearingbench.api.seeding import Seeding
from bearingbench.api.splitting import Roles, SplitTable


class Dataset(Protocol):
    """A source of records.

    Optional members:
        window: The default window length.
        snapshot: The default length of the pieces of its recordings, under snapshot decisions.
        notes: Remarks for the leaderboard.
        time_in_seconds: True if the `time` of its records counts seconds.
        read(paths): Yields a `Recording` per file, in place of the readers.
        readers, download, scratch: Constructor keywords that receive the `Readers`, the
            `--download` flag, and a directory in the cache for unpacked files.
        check_parameters: The parameters that `check` uses. Any kind of plugin may have it.
    """

    def records(self) -> Iterable[Record]:
        """Yield the same records, in the same order, on every call."""


class Preprocessor(Protocol):
    """A transformation that is applied before the detector.

    Optional members:
        fit(train): Learns from the healthy training windows, in each cell.
        seed: A constructor keyword that receives a random seed.
    """

    def transform(self, data: Any, /) -> Any:
        """Convert `data`: `Windows` to the view named by `gives`, or a `Signal` to a `Signal`."""


class Detector(Protocol):
    """An algorithm that assigns an anomaly score to each window.

    Optional members:
        pretrain(others): Called before `fit`, with the healthy windows of other bearings.
        score_snapshots(windows, starts): In a sequential detector, a faster equivalent of calling
            `score` for each of the consecutive snapshots that begin at rows `starts` of `windows`.
        boundary: The detector's built-in decision threshold, set in `fit`. It adds the rule `own`.
        explain_score(window): Returns a list of `Attribution`s, most important first, for
            `Windows` of one row. The evidence page shows them. It must not change the detector.
        note: A remark for the results.
        exhibit(): Returns a dict of plain values and arrays for figures; see `Run.exhibits`.
        warm_up(): In an installed plugin, a static method that each worker calls once, to
            compile library code.
        seed, device: Constructor keywords that receive the cell's seed and the run's device.
    """

    def fit(self, train: Any, /, *faults: Any) -> None:
        """Learn from the healthy windows `train`, and from `faults` if `uses_faults=True`."""

    def score(self, windows: Any, /) -> np.ndarray | Mapping[str, np.ndarray]:
        """Return the scores of `windows`, shape (windows,), higher for more anomalous.

        A detector with several indicators returns a dict of such arrays.
        """


class Metric(Protocol):
    """A function that evaluates one cell."""

    def __call__(self, outcome: Outcome, /) -> float | None:
        """Return the metric's value for `outcome`, or None if it is undefined."""


class Threshold(Protocol):
    """A method that converts scores to alarms.

    Optional members:
        statistic(scores, calibration, percentile): Maps the scores of one bearing or recording,
            in time order, to as many values. Each may depend on that score and earlier ones only.
            These values, instead of the scores, are compared with the limit.
        resume_statistic(scores, calibration, percentile, state): Returns `statistic` for `scores`
            that continue a series, and the next `state`: a dict that JSON can hold, or None at
            the start. Without it, `statistic` gets the whole series for each new file or segment.
    """

    def limit(self, calibration: np.ndarray, percentile: float, /) -> float:
        """Return the value above which a window alarms.

        Args:
            calibration: The calibration scores in time order, shape (windows,).
            percentile: The requested percentile, above 1 and up to 100.
        """


class Perturbation(Protocol):
    """A change to raw signals, or to the training set.

    Optional members:
        choose(healthy, faulty, level, rng): Replaces `apply` for the role `training`. It
            receives the numbers of training and of faulty windows, and returns two arrays: the
            indices of the training windows to keep, and of the faulty ones to add.
    """

    def apply(self, signal: Signal, seeding: Seeding, /) -> np.ndarray:
        """Return `signal.samples` perturbed as `seeding` specifies, shape (channels, samples)."""


class Split(Protocol):
    """A division of a dataset into training, calibration and evaluation data."""

    def assign_roles(self, table: SplitTable, rng: np.random.Generator, /) -> Iterable[Roles]:
        """Yield each fold of `table`, or raise `Unsuitable`. `rng` is seeded by `split_seed`."""


class Stateful(Protocol):
    """Optional, for any plugin: model files hold its explicit state in place of its attributes.

    Its attributes and helper classes can then be renamed without breaking saved models. The
    class method `from_state(state, version)` rebuilds the plugin from what `get_state` returned.

    Attributes:
        state_version: The version of the state's layout. It turns this protocol on, for the class
            that defines it and not for its subclasses. Files with a higher version are refused.
    """

    state_version: ClassVar[int]

    def get_state(self) -> dict[str, Any]:
        """Return all that scoring needs, parameters included, as plain values and arrays."""

    @classmethod
    def from_state(cls, state: dict[str, Any], version: int) -> Self:
        """Return the plugin that gave `state` under the `state_version` `version`."""
