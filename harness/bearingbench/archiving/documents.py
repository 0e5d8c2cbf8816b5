"""The text files of an archive, which tell a reader what it holds and how to run it."""

import re
from collections.abc import Mapping

from msgspec import structs

from bearingbench.reporting.display import Table
from bearingbench.store.info import RunInfo
from bearingbench.store.rerun import format_rerun_file

BENCHMARK_FILE_NAME = "benchmark.toml"
RUN_DIRECTORY_NAME = "run"
_INSTRUCTIONS = """\
# {name}

This archive holds a run of bearingbench {version} (protocol {protocol}), made on {date} with
Python {python} on {system}, device {device}.

| File | Content |
|---|---|
| `run/` | The results and every score. Start with `leaderboard.md`{report}. |
| `benchmark.toml` | The benchmark, with every parameter. |
| `requirements.txt`, `constraints.txt` | The versions of the libraries. |
| `references.bib` | BibTeX for the data and methods. |

Any other file is a plugin's source, or a file that a parameter names.

## Reproduce the results

The second command executes the Python files of this archive. It verifies the checksums of the data,
runs the benchmark, and compares every result with `run/results.csv`.

```
pip install -r requirements.txt
bearingbench reproduce .
```

## Data

"""


def format_documents(info: RunInfo, has_report: bool) -> dict[str, str]:
    """Return the text of each file by its name, for the relocated run that `info` describes.

    `has_report` tells whether the archive holds `report.html`.
    """
    assert info.inputs
    requirements = {"bearingbench": info.bearingbench_version} | info.inputs.requirements
    root_info = structs.replace(info, benchmark=structs.replace(info.benchmark, base="."))
    return {
        "README.md": _format_readme(info, has_report),
        BENCHMARK_FILE_NAME: format_rerun_file(root_info),
        "requirements.txt": "-c constraints.txt\n" + _format_versions(requirements),
        "constraints.txt": _format_versions(info.libraries),
    }


def _format_readme(info: RunInfo, has_report: bool) -> str:
    assert info.inputs
    text = _INSTRUCTIONS.format(
        name=" ".join(info.benchmark.name.split()),
        version=info.bearingbench_version,
        protocol=info.protocol_version,
        date=info.created.partition("T")[0],
        python=info.hardware["python"],
        system=info.hardware["system"],
        device=info.device,
        report=" or `report.html`" if has_report else "",
    )
    text += "The archive holds no recordings. Add `--download` for a public dataset."
    if info.inputs.data:
        locations = ", ".join(f"`{location}`" for location in info.inputs.data)
        text += f"\nPut the other recordings at {locations}, or add `--data NAME=DIR`."
    rows = [
        (name, bearing or "all", hashes["samples"])
        for name, dataset in info.datasets.items()
        for bearing, hashes in dataset.bearings.items()
    ]
    table = Table("Checksums", ["dataset", "bearing", "checksum of the samples"], rows)
    return (
        f"{text}\n\nEach checksum is an XXH3-128 hash of the samples as they were read, so it does "
        f"not depend on the file format.\n\n{table.to_markdown()}\n"
    )


def _format_versions(versions: Mapping[str, str]) -> str:
    """Return `versions` as pip pins, without local suffixes such as `+cpu`, which indexes lack."""
    pins = {
        re.sub(r"[-_.]+", "-", name).lower(): version.partition("+")[0]
        for name, version in versions.items()
    }
    return "".join(f"{name}=={version}\n" for name, version in pins.items())
