"""Check every torch detector on a GPU, and time AADI-AD there. Usage: gpu.py [DEVICE [JOB]]

DEVICE is `cuda` by default. JOB is `detectors` or `training`, by default both.
"""

import sys
from pathlib import Path

import numpy as np
import plain_methods as plain
from timing import (
    measure_best_times,
    measure_call,
    print_ratios,
    print_table,
    use_temporary_directory,
)

import bearingbench as bb
from bearingbench.registry.registry import Registry

SAMPLE_RATE = 25_600
SNAPSHOT_COUNT, HEALTHY_COUNT = 60, 50
TRAINING_SHAPE = (1024, 1, 512, 208)
EPOCH_COUNT = 10


def write_snapshots(directory: Path, indices: list[int]) -> None:
    """Write the snapshots `indices` of a bearing whose level rises, with a manifest."""
    directory.mkdir()
    rows = ["path,unit,time,label"]
    for index in indices:
        is_healthy = index < HEALTHY_COUNT
        noise = np.random.default_rng(index).normal(size=SAMPLE_RATE)
        np.save(directory / f"{index}.npy", noise * (1 if is_healthy else 1.5))
        rows.append(f"{index}.npy,bearing,{index},{'healthy' if is_healthy else 'faulty'}")
    (directory / "manifest.csv").write_text("\n".join(rows))


def list_torch_detectors() -> list[dict[str, object]]:
    """Return a benchmark entry for each built-in detector that can use a GPU."""
    import transformers

    # Random weights in ResNet-18's layers, so that nothing is downloaded.
    config = transformers.ResNetConfig(
        layer_type="basic", hidden_sizes=[64, 128, 256, 512], depths=[2] * 4
    )
    transformers.ResNetModel(config).save_pretrained("network")
    entries: list[dict[str, object]] = [{"use": "pretrained-knn", "folder": "network"}]
    for plugin in Registry().list_plugins("detector"):
        if not plugin.unavailable and plugin.tags.slow and plugin.name != "pretrained-knn":
            entries.append({"use": plugin.name, **getattr(plugin.factory, "check_parameters", {})})
    return entries


def compute_relative_difference(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the largest difference of `actual` from `expected`, over the latter's magnitude."""
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def check_detectors(device: str) -> None:
    """Run twice on `device`. Print how far the second run, and each exported model, differ."""
    write_snapshots(Path("rig"), list(range(SNAPSHOT_COUNT)))
    benchmark = {
        "datasets": [{"use": "recordings", "path": "rig", "sample_rate": SAMPLE_RATE}],
        "preprocessors": [["statistics", "stft"]],
        "detectors": list_torch_detectors(),
        "protocol": {"splits": ["forward"]},
    }
    first, second = (
        bb.run(benchmark, out=out, device=device, force=True, jobs=4, report=False, progress=False)
        for out in ("first", "second")
    )
    records = first.scores_of(role="evaluation").record.unique()
    write_snapshots(Path("new"), [int(Path(record).stem) for record in records])
    Path("new/manifest.csv").unlink()
    rows = []
    for cell in first.cells.itertuples():
        if cell.status != "ok":
            rows.append((cell.detector, f"{cell.status}: {cell.message}"))
            continue
        expected, repeated = (
            run.scores_of(detector=cell.detector, role="evaluation") for run in (first, second)
        )
        bb.export("first", "model", detector=cell.detector)
        windows = bb.score("model", "new").windows
        Path("model").unlink()
        export_differences = [
            compute_relative_difference(
                windows["score" if name == "score" else f"score_{name}"].to_numpy(),
                scores.score.to_numpy(),
            )
            for name, scores in expected.groupby("indicator", observed=True)
        ]
        difference = compute_relative_difference(repeated.score.values, expected.score.values)
        rows.append((cell.detector, cell.status, difference, max(export_differences)))
    print_table(["detector", "status", "second run", "exported model on a CPU"], rows)


def compare_training(device_name: str) -> None:
    """Print the seconds per epoch of AADI-AD, and of the same network in plain torch."""
    import torch

    from bearingbench_plugins.common.devices import get_torch_device
    from bearingbench_plugins.detectors.aadi.training import Schedule, Trainer

    device = get_torch_device(device_name)
    images = np.random.default_rng(0).standard_normal(TRAINING_SHAPE, np.float32)
    trainer = Trainer.from_images(plain.create_network(), images, device)
    schedule = Schedule(EPOCH_COUNT, 16, learning_rate=1e-4, weight_decay=1e-4, validation=0)
    train_plain_epoch = plain.create_epoch_function(device)

    def train_plain() -> None:
        """The images are copied to the device once, and cuDNN may choose any algorithm."""
        device_images = torch.from_numpy(images).to(device)
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, deterministic=False):
            for _ in range(EPOCH_COUNT):
                loss = train_plain_epoch(device_images)
        loss.item()  # waits for the device

    seconds = measure_best_times(
        lambda: measure_call(train_plain) / EPOCH_COUNT,
        lambda: measure_call(lambda: trainer.fit(images, schedule, 0)) / EPOCH_COUNT,
    )
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device_name
    print_ratios(
        [(f"an epoch on {len(images)} images, {name}, torch {torch.__version__}", *seconds)]
    )


def main() -> None:
    device = sys.argv[1] if len(sys.argv) > 1 else "cuda"
    jobs = {"detectors": check_detectors, "training": compare_training}
    with use_temporary_directory():
        for name in sys.argv[2:] or jobs:
            jobs[name](device)


if __name__ == "__main__":
    main()
