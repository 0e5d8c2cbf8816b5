"""Records the files beside this script. Run it with release 0.2.0, in a copy of this directory
that holds only the Python files.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import transformers

import bearingbench as bb

RIG = {
    "use": "recordings",
    "path": "rig",
    "sample_rate": 6400,
    "rpm": 1800,
    "fault_orders": {"bpfo": 3.58},
}
PLUGINS = ["plugin.py", "estimators.py"]
FEATURES = ["time-stats"]
SIGNAL_DETECTORS = """rms kurtosis neses envelope-peaks spectral-kurtosis mahalanobis drift-guard
cyclostationary first-warning""".split()
PYOD = "abod cblof copod ecod gmm hbos kde knn kpca lof mcd ocsvm pca sampling".split()
THRESHOLDS = "percentile margin sigma conformal pot ewma cusum tracking".split()
NETWORK = {"epochs": 1, "bottleneck": 2}
DENSE = {"epoch_num": 1, "batch_size": 8}

# name: (detector, preprocessors, threshold)
CASES = {name: (name, [], "percentile") for name in SIGNAL_DETECTORS}
CASES |= {f"pyod-{name}": (f"pyod-{name}", FEATURES, "percentile") for name in PYOD}
for entry, preprocessors in [
    ({"use": "feature", "name": "centroid", "sign": -1}, ["statistics"]),
    ({"use": "svdd", "features": "all", "sigma": 2}, [{"use": "band-energy", "bands": 3}]),
    ({"use": "ga-svdd", "features": "select", "generations": 3}, ["envelope", *FEATURES]),
    ({"use": "conv-ae", "steps": 2, "bottleneck": 2}, []),
    ({"use": "lstm-ae", "steps": 300, "hidden": 4, "length": 5}, FEATURES),
    (
        {"use": "aadi-ad", **NETWORK},
        [{"use": "emi-filter", "fundamental_hz": 700, "highpass_hz": 900, "harmonics": 2}, "stft"],
    ),
    ({"use": "cae", **NETWORK}, [{"use": "resample", "rate": 4000}, "stft"]),
    ({"use": "vae", **NETWORK}, [{"use": "stft", "size": 32, "hop": 32}]),
    ({"use": "pretrained-knn", "folder": "network", "size": 16, "neighbours": 2}, ["stft"]),
    ({"use": "pyod-iforest", "n_estimators": 3}, FEATURES),
    ({"use": "pyod-inne", "n_estimators": 3}, FEATURES),
    ({"use": "pyod-loda", "n_random_cuts": 3}, FEATURES),
    (
        {"use": "pyod-ae1svm", "epochs": 1, "hidden_neurons": [4, 2], "kernel_approx_features": 8},
        FEATURES,
    ),
    ({"use": "pyod-autoencoder", **DENSE, "hidden_neuron_list": [4, 2]}, FEATURES),
    ({"use": "pyod-deepsvdd", "epochs": 1, "hidden_neurons": [4, 2]}, FEATURES),
    (
        {"use": "pyod-vae", **DENSE, "encoder_neuron_list": [4], "decoder_neuron_list": [4]},
        FEATURES,
    ),
    ({"use": "sklearn.svm.OneClassSVM"}, FEATURES),
    ({"use": "estimators.PcaKnn"}, FEATURES),
    ({"use": "mean-shift"}, FEATURES),
]:
    CASES[entry["use"]] = (entry, preprocessors, "percentile")
for name, threshold in zip(SIGNAL_DETECTORS, THRESHOLDS, strict=False):
    CASES[name] = (
        name,
        [],
        {"use": "tracking", "lag": 2} if threshold == "tracking" else threshold,
    )
HISTORIES = [
    "first-warning",
    "lstm-ae",
    "mean-shift",
    "mahalanobis",
    "cyclostationary",
]  # the last two: ewma, tracking


def write_recording(path, seed, is_faulty):
    samples = np.random.default_rng(seed).normal(size=1280)
    samples[::60] += 9 * is_faulty
    Path(path).parent.mkdir(exist_ok=True)
    np.save(path, samples.astype(np.float32))


def write_table(path, seed):
    samples = np.random.default_rng(seed).integers(-9, 10, size=(2560, 2))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, samples, "%d", ",", header="Horizontal,Vertical", comments="")


def export_model(name, detector, preprocessors, threshold, dataset=RIG):
    benchmark = {
        "plugins": ["plugin.py"],
        "datasets": [dataset],
        "preprocessors": [preprocessors],
        "detectors": [detector],
        "protocol": {"splits": ["forward"], "thresholds": [threshold]},
    }
    bb.run(benchmark, out=f"runs/{name}", report=False, debug=True, progress=False)
    bb.export(f"runs/{name}", f"models/{name}.model")


def score_files(name, files, **options):
    scored = bb.score(f"models/{name}.model", files, plugins=PLUGINS, **options)
    windows = scored.windows.drop(columns=["file", "window", "time"]).to_dict("list")
    return windows | {
        "verdict": scored.files.verdict.tolist(),
        "event": scored.files.event.tolist(),
    }


def main():
    transformers.set_seed(0)
    config = transformers.ResNetConfig(embedding_size=2, hidden_sizes=[4], depths=[1])
    transformers.ResNetModel(config).save_pretrained("network")
    manifest = ["path,unit,time,label"]
    for index in range(70):
        write_recording(f"rig/{index}.npy", index, index >= 64)
        manifest.append(f"{index}.npy,pump,{index},{'faulty' if index >= 64 else 'healthy'}")
    Path("rig/manifest.csv").write_text("\n".join(manifest))
    files = [f"recordings/{index}.npy" for index in range(8)]
    for index, file in enumerate(files):
        write_recording(file, 100 + index, index >= 3)

    expected = {"models": {}, "histories": {}}
    for name, case in CASES.items():
        export_model(name, *case)
        expected["models"][name] = score_files(name, files[2:4])

    # A dataset that reads its own files is stored in the model too.
    for index in range(1, 81):
        write_table(f"xjtu/Bearing1_9/{index}.csv", index)
    write_table("recordings/table.csv", 0)
    Path("onsets.csv").write_text("unit,last_healthy,first_faulty\nBearing1_9,75,76")
    dataset = {"use": "xjtu-sy", "path": "xjtu", "onsets": "onsets.csv"}
    export_model("xjtu-sy", "rms", [], "percentile", dataset)
    expected["models"]["xjtu-sy"] = score_files("xjtu-sy", ["recordings/table.csv"])

    for name in HISTORIES:
        score_files(name, files[:5], history=f"histories/{name}.csv")
    shutil.copytree("histories", "continued")
    for name in HISTORIES:
        expected["histories"][name] = score_files(name, files, history=f"continued/{name}.csv")
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    main()
