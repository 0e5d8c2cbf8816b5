"""The `[protocol]` table of a benchmark file."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from bearingbench.api.errors import InputError, suggestion
from bearingbench.protocol.rules import RESERVED_RULES

# These splits also keep the windows of each bearing or recording in time order.
_LEAK_FREE_SPLITS = ("forward", "commissioning", "grouped", "transfer")
# The built-in splits, and the summary of each.
SPLITS = {
    "forward": "Trains on early healthy data, and is evaluated on all later data.",
    "commissioning": "Trains on the first snapshots alone, as a plant can, and is evaluated on all "
    "later ones.",
    "grouped": "Trains on some bearings or recordings, and is evaluated on others.",
    "transfer": "Trains under some conditions or machines, and is evaluated under others.",
    "shuffled": "Assigns windows at random, so neighbours of the training windows are evaluated. "
    "That leaks, and overstates the performance in service.",
    "half-faults": "Assigns windows at random, and trains on half of the faulty ones too. That "
    "leaks, and overstates the performance in service.",
}
NONSTANDARD_MARK = "not the standard protocol"
DECISIONS = ("window", "snapshot")
_DEFAULT_COMMISSIONING_WINDOWS = 150
_RANKING_PERCENTILE = 99
_MAX_LIST_LENGTH = 1_000

Seed = Annotated[int, Meta(ge=0, lt=2**32)]


class Split(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A split with its parameters.

    Attributes:
        use: One of `SPLITS`, or the name of a plugin.
        alias: Its name in results, if that is not `use`.
        windows: For `commissioning`: the number of windows that train and calibrate.
        source: For `transfer`: the data that trains and calibrates.
        target: For `transfer`: the data that is evaluated.
        parameters: For a plugin: the parameters that differ from their defaults.
        time_ordered: For a plugin: its tag, which is stored so that a run opens without it.
    """

    use: str
    alias: str = field(default="", name="as")
    windows: Annotated[int, Meta(ge=3)] = _DEFAULT_COMMISSIONING_WINDOWS
    source: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    parameters: dict[str, Any] = {}
    time_ordered: bool = True

    def __post_init__(self) -> None:
        if (self.parameters or not self.time_ordered) and not self.is_plugin:
            raise InputError(f"the {self.use} split takes no `parameters` or `time_ordered`")
        if self.windows != _DEFAULT_COMMISSIONING_WINDOWS and self.use != "commissioning":
            raise InputError(
                f"windows={self.windows}: the {self.use} split takes no `windows`; "
                "only commissioning does"
            )
        if (self.source or self.target) and self.use != "transfer":
            raise InputError(
                f"source={list(self.source)}, target={list(self.target)}: "
                f"the {self.use} split takes no `source` or `target`; only transfer does"
            )
        for name in self.source:
            if name in self.target:
                raise InputError(f"{name!r} is both the source and the target of transfer")

    @property
    def name(self) -> str:
        return self.alias or self.use

    @property
    def is_plugin(self) -> bool:
        return self.use not in SPLITS

    @property
    def is_time_ordered(self) -> bool:
        """Whether the roles follow each other in time, within each bearing or recording."""
        return self.time_ordered if self.is_plugin else self.use in _LEAK_FREE_SPLITS

    def to_table(self) -> dict[str, Any]:
        """Return the entry of a plugin in a benchmark file."""
        return {"use": self.use, "as": self.name, **self.parameters}


class ProtocolSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The keys of `[protocol]`. An empty `rank_by` or `thresholds` selects the default."""

    rank_by: str = ""
    splits: tuple[str | Split, ...] = ("forward",)
    seeds: tuple[Seed, ...] = (42,)
    percentiles: tuple[float, ...] = (95.0, 97.5, 99.0, 99.5)
    split_seed: Seed = 42
    rules: tuple[str, ...] = ()
    thresholds: tuple[Any, ...] = ()
    tune_on: tuple[str, ...] = ()
    trials: Annotated[int, Meta(ge=1, le=10_000)] = 20  # of each detector's search
    decision: str = "window"  # what gets a role and an alarm, and what the metrics count

    def __post_init__(self) -> None:
        if self.decision not in DECISIONS:
            hint = suggestion(self.decision, DECISIONS)
            raise InputError(f"unknown protocol.decision {self.decision!r}. {hint}")
        split_names = [split.name for split in self.all_splits]
        _validate_list("seeds", self.seeds)
        _validate_list("percentiles", self.percentiles)
        _validate_list("splits", split_names)
        if self.rules:
            _validate_list("rules", self.rules)
        _validate_unique("tune_on", self.tune_on)
        for percentile in self.percentiles:
            if not 1 < percentile <= 100:
                raise InputError(
                    f"protocol.percentiles: {percentile:g} is not a percentile above 1 and up to "
                    "100, such as 99"
                )
        for rule in self.rules:
            # Any other name may be an indicator's, but a close match of a rule is a typo.
            is_close = get_close_matches(rule.lower(), RESERVED_RULES, n=1, cutoff=0.66)
            if is_close and rule not in RESERVED_RULES:
                raise InputError(f"unknown rule {rule!r}. {suggestion(rule, RESERVED_RULES)}")

    @property
    def has_snapshots(self) -> bool:
        """Whether decisions are made for each snapshot, and not for each window."""
        return self.decision == "snapshot"

    @property
    def ranking_percentile(self) -> float:
        """The percentile at which leaderboards rank: the one nearest to 99."""
        return min(self.percentiles, key=lambda value: abs(value - _RANKING_PERCENTILE))

    @property
    def all_splits(self) -> list[Split]:
        """The splits, with each plain name converted to a `Split`."""
        return [Split(split) if isinstance(split, str) else split for split in self.splits]

    def get_split(self, name: str) -> Split:
        """Return the split with this `name` in results."""
        return next(split for split in self.all_splits if split.name == name)

    def is_tuning_data(self, dataset: str, bearing: str = "") -> bool:
        """Return whether `tune_on` names `dataset`, or its run-to-failure `bearing`."""
        names = (dataset, bearing, f"{dataset}/{bearing}") if bearing else (dataset,)
        return any(name in self.tune_on for name in names)

    def is_leak_free(self, name: str) -> bool:
        """Return whether the split with this `name` in results keeps the order in time."""
        return self.get_split(name).is_time_ordered

    def format_split(self, name: str, suffix: str = " split") -> str:
        """Return the `name` of a split and `suffix` for a title, with a mark if it is a plugin."""
        return self.mark_title(f"{name}{suffix}", name)

    def mark_title(self, title: str, split_name: str) -> str:
        """Return `title`, with a mark if the split called `split_name` is a plugin."""
        return f"{title} ({NONSTANDARD_MARK})" if self.get_split(split_name).is_plugin else title


def _validate_list(key: str, values: Sequence[object]) -> None:
    if not values:
        raise InputError(f"protocol.{key} is empty, and must hold a value")
    if len(values) > _MAX_LIST_LENGTH:
        raise InputError(
            f"protocol.{key} has {len(values):,} values, over the limit of {_MAX_LIST_LENGTH:,}"
        )
    _validate_unique(key, values)


def _validate_unique(key: str, values: Sequence[object]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise InputError(f"protocol.{key} lists {value!r} twice")
