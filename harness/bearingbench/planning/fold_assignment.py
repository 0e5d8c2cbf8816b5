"""Assigning the windows of all datasets to the units of each split.

`protocol.roles.assign_roles` gives each window its role within one dataset. This module adds what
involves several: the `transfer` split, pretraining, and the isolation of `tune_on` units.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from bearingbench.api.errors import InputError, Unsuitable, suggestion
from bearingbench.config.benchmark import Benchmark
from bearingbench.data.windows.folds import FoldPart, WindowSelection, build_fold
from bearingbench.data.windows.index import DatasetIndex
from bearingbench.planning.reframing import Reframer, WindowSetting, validate_window_shapes
from bearingbench.protocol import CALIBRATION, EVALUATION, HEALTHY, TRAIN
from bearingbench.protocol.plugin_split import PluginSplitter
from bearingbench.protocol.roles import assign_roles
from bearingbench.protocol.settings import Split
from bearingbench.protocol.table import RoleAssignment, WindowTable
from bearingbench.protocol.transfer import assign_source_roles


class FoldAssigner:
    """Builds the parts of each unit's fold. The part that is tested is always the last.

    A mask in this class has an entry for each window of one dataset.

    Args:
        dataset_indexes: All datasets of the benchmark.
        benchmark: InputError is raised if its protocol names an unknown unit or condition.

    Attributes:
        notes: By dataset, the items of `tune_on` that it does not contain.
        reframer: Converts parts, which have the datasets' own windows, to a detector's.
    """

    def __init__(self, dataset_indexes: Sequence[DatasetIndex], benchmark: Benchmark) -> None:
        self.settings = benchmark.settings
        self._split_plugins = benchmark.splits
        self.notes: dict[str, list[str]] = {}
        self.reframer = Reframer()
        self._dataset_indexes = {index.name: index for index in dataset_indexes}
        self._selectors = {index.name: _WindowSelector(index) for index in dataset_indexes}
        self._validate_transfer_names()
        self._validate_tune_on()

    def iterate_units(
        self, dataset_index: DatasetIndex, split: Split, skipped_units: dict[str, str]
    ) -> Iterator[list[FoldPart]]:
        """Yield the parts of each unit of `dataset_index` under `split`.

        The reason for each unit that cannot be used is added to `skipped_units`, by unit name.
        """
        if split.use == "transfer":
            yield from self._iterate_transfer_units(dataset_index, split, skipped_units)
            return
        table = dataset_index.table
        seed = self.settings.split_seed
        splitter = None
        if split.is_plugin:
            records = [parsed.record for parsed in dataset_index.parsed_records]
            instance = self._split_plugins[split.name].create_instance()
            splitter = PluginSplitter(split, instance, records)
        is_tuning = self._get_tuning_mask(dataset_index)
        # A tuning unit must not train on a unit that is then ranked.
        crosses_units = split.use == "grouped" or split.is_plugin
        isolates_tuning = crosses_units and is_tuning.any() and not is_tuning.all()
        if isolates_tuning:
            tuning_rows = np.flatnonzero(is_tuning)
            tuning_table = table.select_rows(tuning_rows)
            try:
                for assignment in assign_roles(split, tuning_table, seed, skipped_units, splitter):
                    rows = tuning_rows[assignment.rows]
                    yield [FoldPart(dataset_index, assignment._replace(rows=rows))]
            except Unsuitable as reason:
                skipped_units["tune_on"] = str(reason)
        for assignment in assign_roles(split, table, seed, skipped_units, splitter):
            if isolates_tuning and self.settings.is_tuning_data(
                dataset_index.name, assignment.unit
            ):
                continue
            yield [FoldPart(dataset_index, assignment)]

    def select_pretraining_windows(
        self, parts: Sequence[FoldPart], split: Split, dataset: str, window: WindowSetting
    ) -> WindowSelection:
        """Return the argument of `pretrain`: healthy windows of bearings that are not held out.

        Args:
            parts: The parts of the unit's fold, as `iterate_units` yields them.
            split: The unit's split.
            dataset: The name of the dataset to pretrain on, or "" for the unit's dataset.
            window: The detector's window length.

        Raises:
            Unsuitable: There are no such windows, or their shape differs from the unit's.
        """
        tested_part = parts[-1]
        tested_index = tested_part.dataset_index
        dataset_index = self._dataset_indexes[dataset or tested_index.name]
        is_allowed = dataset_index.table.label == HEALTHY
        is_allowed &= self._get_source_mask(dataset_index, tested_part)
        for part in parts:
            is_allowed &= ~_get_shared_bearing_mask(dataset_index, part.drop_training_rows())
        if split.use == "transfer":
            is_allowed &= ~self._get_target_mask(dataset_index, split, tested_part)
        tests_whole_dataset = dataset_index is tested_index and tested_part.assignment.unit == "all"
        if tests_whole_dataset or not is_allowed.any():
            raise Unsuitable(
                "it pretrains, and there is no other bearing; name one with pretrain_on"
            )
        part = _build_single_role_part(dataset_index, "", np.flatnonzero(is_allowed), TRAIN)
        part, _ = self.reframer.reframe_parts([part, tested_part], window)
        return build_fold([part]).train

    def _validate_transfer_names(self) -> None:
        known_names = {name for selector in self._selectors.values() for name in selector.names}
        for split in self.settings.all_splits:
            for name in (*split.source, *split.target):
                if name not in known_names:
                    raise InputError(
                        f"{split.name}: no condition, unit or dataset {name!r}. "
                        f"{suggestion(name, known_names)}"
                    )

    def _validate_tune_on(self) -> None:
        tune_on = self.settings.tune_on
        bearings = [
            (dataset, bearing)
            for dataset, dataset_index in self._dataset_indexes.items()
            if dataset_index.table.run_to_failure
            for bearing in dataset_index.table.group_names
        ]
        bearing_names = [bearing for _, bearing in bearings]
        known_names = [*self._dataset_indexes, *bearing_names, *map("/".join, bearings)]
        for name in tune_on:
            if name not in known_names:
                dataset = name.partition("/")[0]
                if dataset not in self._dataset_indexes:
                    raise InputError(
                        f"tune_on: no dataset or bearing run to failure {name!r}. "
                        f"{suggestion(name, known_names)}"
                    )
                # The user may have only a subset of a public dataset.
                note = f"tune_on names {name}, which is not here."
                self.notes.setdefault(dataset, []).append(note)
            qualified_names = [f"{owner}/{name}" for owner, bearing in bearings if bearing == name]
            if len(qualified_names) > 1:
                raise InputError(
                    f"tune_on: several datasets have {name!r}. "
                    f"Write {' or '.join(qualified_names)}."
                )
        tuning_masks = map(self._get_tuning_mask, self._dataset_indexes.values())
        if tune_on and all(mask.all() for mask in tuning_masks):
            raise InputError(
                f"tune_on={list(tune_on)} names every unit, and leaves none for the leaderboard"
            )

    def _get_tuning_mask(self, dataset_index: DatasetIndex) -> np.ndarray:
        """Mask the `tune_on` windows. A labelled dataset has no bearings, so it is all or none."""
        table = dataset_index.table
        is_tuning_group = [
            self.settings.is_tuning_data(dataset_index.name, name if table.run_to_failure else "")
            for name in table.group_names
        ]
        return np.array(is_tuning_group)[table.group]

    def _get_source_mask(self, dataset_index: DatasetIndex, tested_part: FoldPart) -> np.ndarray:
        """Mask the allowed training windows. In its dataset, a tuning unit gets tuning units."""
        is_tuning = self._get_tuning_mask(dataset_index)
        is_same_dataset = dataset_index is tested_part.dataset_index
        if is_same_dataset and is_tuning[tested_part.assignment.rows[-1]]:
            return is_tuning
        return np.ones_like(is_tuning)

    def _get_target_mask(
        self, dataset_index: DatasetIndex, split: Split, tested_part: FoldPart
    ) -> np.ndarray:
        """Mask the windows of `dataset_index` that belong to the target of a `transfer` split."""
        selector = self._selectors[dataset_index.name]
        if split.target:
            return selector.get_mask(split.target)
        if dataset_index is not tested_part.dataset_index:
            return selector.get_mask(())
        if split.source:
            return ~selector.get_mask(split.source)
        conditions = selector.conditions
        return np.asarray(conditions == conditions[tested_part.assignment.rows[0]])

    def _iterate_transfer_units(
        self, dataset_index: DatasetIndex, split: Split, skipped_units: dict[str, str]
    ) -> Iterator[list[FoldPart]]:
        selector = self._selectors[dataset_index.name]
        used_names: set[str] = set()
        for target_name, is_target in selector.get_target_masks(split).items():
            is_excluded = selector.get_mask(split.target) if split.target else is_target
            for unit, rows in _iterate_target_units(dataset_index.table, target_name, is_target):
                if unit in used_names:
                    unit = f"{unit} at {target_name}"
                used_names.add(unit)
                tested_part = _build_single_role_part(dataset_index, unit, rows, EVALUATION)
                try:
                    source_parts = self._build_source_parts(split, tested_part, is_excluded)
                except Unsuitable as reason:
                    skipped_units[unit] = str(reason)
                else:
                    yield [*source_parts, tested_part]

    def _build_source_parts(
        self, split: Split, tested_part: FoldPart, is_excluded: np.ndarray
    ) -> list[FoldPart]:
        """Return the source of a transfer: from the tested dataset if possible, else from others.

        `is_excluded` masks the windows of the tested dataset that must not be in the source.
        """
        tested_index = tested_part.dataset_index
        if not (tested_index.table.label[tested_part.assignment.rows] == HEALTHY).any():
            raise Unsuitable("it has no healthy windows")
        parts = {}
        for name, dataset_index in self._dataset_indexes.items():
            selector = self._selectors[name]
            is_source = selector.get_mask(split.source or [name]) & ~selector.get_mask(split.target)
            if dataset_index is tested_index:
                is_source &= ~is_excluded
            else:
                is_source &= ~_get_shared_bearing_mask(dataset_index, tested_part)
            is_source &= self._get_source_mask(dataset_index, tested_part)
            assignment = assign_source_roles(
                dataset_index.table, is_source, self.settings.split_seed
            )
            if {TRAIN, CALIBRATION} <= set(assignment.roles.tolist()):
                parts[name] = FoldPart(dataset_index, assignment)
        if not parts:
            raise Unsuitable("its source has too few healthy windows to train and calibrate")
        if tested_index.name in parts:
            return [parts[tested_index.name]]
        for part in parts.values():
            validate_window_shapes(part.dataset_index, tested_index)
        return list(parts.values())


class _WindowSelector:
    """Selects the windows of a dataset by the name of the dataset, of a unit or of a condition."""

    def __init__(self, dataset_index: DatasetIndex) -> None:
        self._dataset = dataset_index.name
        self._table = dataset_index.table
        records = [parsed.record for parsed in dataset_index.parsed_records]
        self._record_units = np.array([str(record.unit) for record in records], object)
        self._record_conditions = np.array([str(record.condition) for record in records], object)
        self.names = {self._dataset, *self._record_units, *self._record_conditions} - {""}

    @property
    def conditions(self) -> np.ndarray:
        """The condition of each window."""
        return np.asarray(self._record_conditions[self._table.record])

    def get_mask(self, names: Iterable[str]) -> np.ndarray:
        """Return whether each window matches any of `names`."""
        is_match = np.zeros(len(self._record_units), bool)
        for name in names:
            is_match |= name == self._dataset
            is_match |= (self._record_units == name) | (self._record_conditions == name)
        return np.asarray(is_match[self._table.record])

    def get_target_masks(self, split: Split) -> dict[str, np.ndarray]:
        """Return the windows of each target of the transfer `split`: by default, each condition."""
        if split.target:
            return {name: self.get_mask([name]) for name in split.target}
        if split.source:
            return {"all": ~self.get_mask(split.source)}
        conditions = self.conditions
        healthy_conditions = dict.fromkeys(conditions[self._table.label == HEALTHY])
        if len(healthy_conditions) < 2:
            raise Unsuitable(
                "it needs healthy recordings of two conditions, or a source and a target"
            )
        return {name: conditions == name for name in healthy_conditions}


def _iterate_target_units(
    table: WindowTable, target_name: str, is_target: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and rows of each run-to-failure bearing of a target, else of all of it."""
    if table.run_to_failure:
        for group in np.unique(table.group[is_target]):
            yield table.group_names[group], np.flatnonzero(is_target & (table.group == group))
    elif is_target.any():
        yield target_name or "no condition", np.flatnonzero(is_target)


def _build_single_role_part(
    dataset_index: DatasetIndex, unit: str, rows: np.ndarray, role: int
) -> FoldPart:
    return FoldPart(dataset_index, RoleAssignment(unit, rows, np.full(len(rows), role), cuts={}))


def _get_shared_bearing_mask(dataset_index: DatasetIndex, part: FoldPart) -> np.ndarray:
    """Mask each bearing that has a record of `part`, even if `part` is from another dataset."""
    records = np.unique(part.dataset_index.table.record[part.assignment.rows])
    if dataset_index is not part.dataset_index:
        part_ids = set().union(*(_get_record_ids(part.dataset_index, index) for index in records))
        is_shared = [
            not part_ids.isdisjoint(_get_record_ids(dataset_index, index))
            for index in range(len(dataset_index.parsed_records))
        ]
        records = np.flatnonzero(is_shared)
    table = dataset_index.table
    return np.isin(table.group, table.group[np.isin(table.record, records)])


def _get_record_ids(dataset_index: DatasetIndex, record_index: int) -> set[str]:
    """Return what identifies a record across datasets: its content digest and its file paths."""
    parsed = dataset_index.parsed_records[record_index]
    return {parsed.digest, *map(str, parsed.record.files or ())}
