"""The base class of the published datasets whose file names state each recording's label."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import bearingbench as bb
from bearingbench_plugins.common.state import ExplicitState


@dataclass
class LabelledDataset(ExplicitState):
    """Lists the files under `path` whose names match `file_pattern`, at any depth.

    Attributes:
        path: A copy of the dataset's repository, or its data directory.
    """

    path: Path | None = None

    name: ClassVar[str]
    repository_url: ClassVar[str]
    citation: ClassVar[str]
    file_pattern: ClassVar[re.Pattern[str]]  # matches a whole file name
    sample_rate: ClassVar[float]
    snapshot: ClassVar[int]  # in samples: 1 s, or a tenth of a recording where that is shorter

    def records(self) -> list[bb.Record]:
        """Return one record for each recording, sorted by name."""
        advice = f"Download {self.repository_url}, and give its directory"
        if not self.path:
            raise bb.InputError(f"path is missing. {advice} with --data {self.name}=DIR.")
        if not self.path.is_dir():
            raise bb.InputError(f"{self.path}: no such directory")
        records_by_name: dict[str, bb.Record] = {}
        for directory, subdirectories, names in os.walk(self.path, followlinks=True):
            subdirectories[:] = sorted(name for name in subdirectories if name[0] != ".")
            for match in filter(None, map(self.file_pattern.fullmatch, sorted(names))):
                record = self._build_record(Path(directory, match[0]), match)
                if record:
                    records_by_name.setdefault(record.name, record)
        if not records_by_name:
            raise bb.InputError(
                f"{self.path}: it holds no {self.name} recordings as published. {advice}."
            )
        self.notes = [f"Data: {self.citation}."]
        return [records_by_name[name] for name in sorted(records_by_name, key=bb.natural_order)]

    def _build_record(self, file: Path, match: re.Match[str]) -> bb.Record | None:
        """Return the record of `file`, or None to skip it. `match` is that of its name."""
        raise NotImplementedError
