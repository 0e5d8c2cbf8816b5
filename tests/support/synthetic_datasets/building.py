"""Writing the synthetic files of a public dataset, and running its builder on them."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import bearing_datasets
import numpy as np
import pandas as pd
import yaml
from scipy.io import savemat, wavfile

from support.synthetic_datasets.content import SPEC_DIRECTORY, NoiseGenerator
from support.synthetic_datasets.custom import BOGIE_STATES, CUSTOM_DATASETS
from support.synthetic_datasets.uniform import UNIFORM_DATASETS


def build_dataset(name, root, sample_count=64, rate_override=None):
    """Build the dataset `name` from synthetic files, and return the package's `Dataset`.

    Args:
        name: The package's name for the dataset.
        root: The directory to build into.
        sample_count: The length of each signal.
        rate_override: The published sample rate and its replacement, in Hz.
    """
    raw_directory = root / "synthetic" / name / "raw"
    spec_directory = root / "synthetic" / name / "spec"
    _copy_spec(name, spec_directory, raw_directory)
    if rate_override:
        builder_path = spec_directory / "builder.py"
        source = builder_path.read_text("utf-8")
        builder_path.write_text(source.replace(*map(str, rate_override)), "utf-8")
    for path, content in _generate_files(name, NoiseGenerator(sample_count)):
        (raw_directory / path).parent.mkdir(parents=True, exist_ok=True)
        (raw_directory / path).write_bytes(_encode_content(path, content))
    subset = {}
    if name == "bjtu_bogie":
        subset = {"where": {"native_label": BOGIE_STATES}, "as_name": name}
    return bearing_datasets.Dataset(bearing_datasets.build(spec_directory, root, **subset))


def _copy_spec(name, spec_directory, raw_directory):
    """Copy the package's specification of `name`, with `raw_directory` as its only source."""
    ignore = shutil.ignore_patterns("*.lock.json", "__pycache__")
    shutil.copytree(SPEC_DIRECTORY / name, spec_directory, ignore=ignore)
    spec_path = spec_directory / "dataset.yaml"
    spec = yaml.safe_load(spec_path.read_text("utf-8"))
    spec.update(sources=[{"type": "local", "path": str(raw_directory)}], extract=False, files=None)
    spec_path.write_text(yaml.safe_dump(spec), "utf-8")


def _generate_files(name, noise):
    if name in CUSTOM_DATASETS:
        return CUSTOM_DATASETS[name](noise)
    paths, make_content = UNIFORM_DATASETS[name]
    if isinstance(paths, str):  # a glob of the published paths
        locked_files = json.loads((SPEC_DIRECTORY / name / "files.lock.json").read_text("utf-8"))
        paths = [file["name"] for file in locked_files if Path(file["name"]).match(paths)]
    return [(path, make_content(noise)) for path in paths]


def _encode_content(path, content):
    if isinstance(content, str):
        return content.encode()
    buffer = io.BytesIO()
    if path.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            for member, text in content.items():
                archive.writestr(member, text)
    elif path.endswith(".wav"):
        wavfile.write(buffer, 16_000, (content * 1000).astype(np.int16))
    elif path.endswith(".xlsx"):
        pd.DataFrame(content).to_excel(buffer, sheet_name="Data1", index=False)
    elif path.endswith(".npy"):
        np.save(buffer, content)
    else:
        savemat(buffer, content)
    return buffer.getvalue()
