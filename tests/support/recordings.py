"""Synthetic recordings, and helpers that index or run them in this process."""

from pathlib import Path

import numpy as np
import pandas as pd

import bearingbench as bb
from bearingbench.config.configured import ConfiguredPlugin
from bearingbench.config.framing import Framing
from bearingbench.data.ingest.parsing import parse_records
from bearingbench.data.ingest.scan import scan_dataset
from bearingbench.data.ingest.source import DatasetSource
from bearingbench.data.windows.index import build_dataset_index
from bearingbench.protocol import LABELS
from bearingbench.protocol.roles import assign_roles
from bearingbench.protocol.settings import Split
from bearingbench.registry.registry import Registry


def make_noise(seed, shape=4000):
    """Return standard normal noise of this `shape`, drawn from `seed`."""
    return np.random.default_rng(seed).normal(size=shape)


def save_signal(path, samples):
    """Write `samples` to the NPY file at `path`, creating its directory."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.save(path, samples)


def save_table(path, **columns):
    """Write `columns` to the CSV file at `path`, creating its directory."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns).to_csv(path, index=False)


def save_snapshots(directory, gains, seed=0):
    """Write one bearing's snapshots to `directory`: noise from `seed`, times each of `gains`."""
    for number, gain in enumerate(gains, start=1):
        save_signal(f"{directory}/{number}.npy", gain * make_noise([seed, number]))


def make_dataset_entry(path="rig", **options):
    """Return a benchmark entry with `options` for the recordings at `path`, read at 2,000 Hz."""
    return {"use": "recordings", "path": path, "sample_rate": 2000, **options}


def run_rms(dataset, splits=("forward",), **settings):
    """Run the `rms` detector on `dataset` under `splits`, with other benchmark `settings`."""
    benchmark = {"datasets": [dataset], "detectors": ["rms"], "protocol": {"splits": list(splits)}}
    return bb.run(benchmark | settings, report=False, debug=True)


@bb.dataset("record-list")
class RecordListDataset:
    def __init__(self, record_list):
        self.record_list = record_list

    def records(self):
        return self.record_list


def index_dataset(data="rig", **options):
    """Return the index of `data`: a list of records, or a path read at 2,000 Hz by default.

    `options` are those of a dataset's entry in a benchmark.
    """
    registry = Registry()
    framing = Framing.pop_from_entry(options, keep=(), has_snapshots=False)
    if isinstance(data, list):
        (plugin,) = registry.add_plugin(RecordListDataset)
        parameters = {"record_list": data}
    else:
        plugin = registry.find_plugin("dataset", "recordings")
        parameters = {"path": Path(data).resolve(), "sample_rate": 2000, **options}
    configured = ConfiguredPlugin(plugin, parameters, "rig")
    source = DatasetSource.from_config(configured, framing, registry, download=False)
    scan = scan_dataset(source, registry)
    for batch in scan.batches:
        if batch.metadata is None:
            batch.metadata = parse_records(source, source.open_dataset(), batch.records)
    return build_dataset_index(scan)


def get_record_labels(dataset_index):
    """Return the label of each record of `dataset_index`."""
    table = dataset_index.table
    _, first_rows = np.unique(table.record, return_index=True)
    return [LABELS[label] for label in table.label[first_rows]]


def get_assignments(split_name, dataset_index):
    """Return the role assignment of each unit of `dataset_index` under the split `split_name`."""
    return list(assign_roles(Split(split_name), dataset_index.table, 0, {}))
