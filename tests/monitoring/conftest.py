"""Models that several tests share. Each is fitted once."""

import pytest
from support import machine


def export_shared_model(directory, level=1.0, **dataset):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setenv("BEARINGBENCH_CACHE", str(directory / "cache"))
        machine.write_rig(level)
        return directory / machine.export_model(window=200, **dataset)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """`rms` on one channel, at 600 rpm."""
    return export_shared_model(tmp_path_factory.mktemp("model"), rpm=600)


@pytest.fixture(scope="session")
def stereo_model(tmp_path_factory):
    """`rms` on two channels, at 600 rpm and with fault orders."""
    orders = {"bpfo": 3.6, "bpfi": 5.4}
    directory = tmp_path_factory.mktemp("stereo")
    return export_shared_model(directory, (1.0, 1.0), rpm=600, fault_orders=orders)
