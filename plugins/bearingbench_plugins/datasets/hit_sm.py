"""The two rigs of the HIT-SM bearing datasets, read from their directories as published."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import bearingbench as bb
from bearingbench_plugins.datasets.geometry import FAULT_ORDERS_6205
from bearingbench_plugins.datasets.labelled import LabelledDataset

_RIG_BY_DIRECTORY = {"SpectraQuest MFS dataset": "spectraquest", "Self-built dataset": "self-built"}
_PART_BY_CODE = {"IR": "inner-race", "OR": "outer-race"}
_SEVERITY_BY_ARC_DEGREES = {"2": "slight", "5": "moderate", "8": "severe"}
_SCALE_CAUTION = (
    "Caution, from bearing-datasets: the amplitude scale of HIT-SM differs between files, so a "
    "difference in level need not be a fault."
)


@bb.dataset("hit-sm", cacheable=True)
@dataclass
class HitSm(LabelledDataset):
    """HIT-SM: one of two rigs, with three sizes of two raceway faults, at three speeds.

    Attributes:
        rig: The rig to use. It is required if `path` holds both.
    """

    rig: Literal["spectraquest", "self-built"] | None = None

    name = "hit-sm"
    repository_url = "https://github.com/hitwzc/Bearing-datasets"
    citation = "HIT-SM, Wang, Huang, Chen, Jiang and Peng, doi:10.1088/1361-6501/ac7941"
    file_pattern = re.compile(r"(Normal|(?P<part>IR|OR)(?P<arc>[258]))_(?P<rpm>\d+)\.mat")
    sample_rate = 51_200.0
    snapshot = 26_214
    state_version = 1

    def records(self) -> list[bb.Record]:
        """Return the recordings of one rig. The rigs are different machines, and never pooled."""
        records = super().records()
        rigs = sorted({record.name.partition("/")[0] for record in records})
        if len(rigs) > 1:
            choices = " or ".join(f'rig = "{rig}"' for rig in rigs)
            raise bb.InputError(
                f"{self.path} holds {len(rigs)} rigs, and each needs its own model. List hit-sm "
                f"once for each, with {choices}"
            )
        self.notes.append(_SCALE_CAUTION)
        return records

    def read(self, paths: Sequence[str]) -> Iterator[bb.Recording]:
        """Yield the vertical acceleration in each file in `paths`, whatever its variable's name."""
        from bearingbench_plugins.readers.matlab import read_mat

        recordings = bb.Readers([bb.Reader((".mat",), read_mat)]).read(paths)
        for path, recording in zip(paths, recordings, strict=True):
            signals = list(recording.channels.values())
            if len(signals) != 1:
                raise bb.InputError(f"{path}: it has {len(signals)} signals, not 1")
            yield bb.Recording({"vertical": signals[0]}, self.sample_rate)

    def _build_record(self, file: Path, match: re.Match[str]) -> bb.Record | None:
        rig = _RIG_BY_DIRECTORY.get(file.parent.name)
        if not rig or self.rig not in (None, rig):
            return None
        state = ""
        if match["part"]:
            state = f"{_SEVERITY_BY_ARC_DEGREES[match['arc']]}-{_PART_BY_CODE[match['part']]}"
        return bb.Record(
            files=[file],
            name=f"{rig}/{file.name}",
            label="faulty" if state else "healthy",
            state=state,
            condition=f"{match['rpm']} rpm",
            shaft_hz=int(match["rpm"]) / 60,
            # The bearing of the self-built rig is not stated.
            fault_orders=FAULT_ORDERS_6205 if rig == "spectraquest" else None,
        )
