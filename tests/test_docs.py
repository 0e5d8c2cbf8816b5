"""The docs name everything that is public, their links resolve, and their plugins work."""

import dataclasses
import inspect
import re
import runpy
from annotationlib import Format

from support.project import ROOT

import bearingbench as bb
from bearingbench.api import hookspecs
from bearingbench.api.plugin import KINDS
from bearingbench.registry.registry import Registry

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
HOOKS = [name for name in vars(hookspecs) if name.startswith("bearingbench_")]
THIRD_PARTY_PLUGIN = """
import pathlib
DIRECTORY = pathlib.Path(__file__).parent

class Rig:
    def records(self):
        labels = ("healthy", "faulty")
        return [bb.Record(files=[DIRECTORY / f"{label}.rms"], label=label) for label in labels]
class StandardDeviation:
    def transform(self, windows):
        return windows.signal.std(axis=2)
class FirstFeature:
    def score(self, windows):
        return windows.features[:, 0]
class Maximum:
    def limit(self, calibration, percentile):
        return calibration.max()
class Identity:
    def apply(self, signal, seeding):
        return signal.samples
def read_recording(path):
    rms = int(pathlib.Path(path).read_text())
    return bb.Recording({"x": np.random.default_rng(rms).normal(0, rms, 5000)}, 1000)

@bb.hookimpl
def bearingbench_datasets():
    return [bb.Plugin("dataset", "rig", Rig)]
@bb.hookimpl
def bearingbench_preprocessors():
    return [
        bb.Plugin("preprocessor", "std", StandardDeviation, needs=("signal",), gives="features")
    ]
@bb.hookimpl
def bearingbench_detectors():
    return [bb.Plugin("detector", "first", FirstFeature, needs=("features",))]
@bb.hookimpl
def bearingbench_metrics():
    return [bb.Plugin("metric", "alarms", lambda outcome: outcome.alarm.sum(), needs=("alarms",))]
@bb.hookimpl
def bearingbench_thresholds():
    return [bb.Plugin("threshold", "maximum", Maximum)]
@bb.hookimpl
def bearingbench_perturbations():
    return [bb.Plugin("perturbation", "identity", Identity, role="nuisance", levels=(0,))]
@bb.hookimpl
def bearingbench_splits():
    return []
@bb.hookimpl
def bearingbench_detector_by_path(path):
    return bb.Plugin("detector", path, FirstFeature, needs=("features",))
@bb.hookimpl
def bearingbench_state_classes():
    return {}
@bb.hookimpl
def bearingbench_readers():
    return [bb.Reader((".rms",), read_recording)]
@bb.hookimpl
def bearingbench_benchmarks():
    return [DIRECTORY / "named.toml"]
@bb.hookimpl
def bearingbench_published_runs():
    return []
@bb.hookimpl
def bearingbench_manifest(path):
    return None
@bb.hookimpl
def bearingbench_name_times(names):
    return None
@bb.hookimpl
def bearingbench_defaults():
    return DIRECTORY / "defaults.toml"
@bb.hookimpl
def bearingbench_citations():
    return []
@bb.hookimpl
def bearingbench_figures(run):
    return [bb.Figure("Third party", "", lambda figure: figure.subplots())]
"""
THIRD_PARTY_FILES = {
    "third_party-1.dist-info/METADATA": "Name: third_party\nVersion: 1\n",
    "third_party-1.dist-info/entry_points.txt": "[bearingbench]\nthird_party = third_party\n",
    "healthy.rms": "1",
    "faulty.rms": "9",
    "named.toml": """
        datasets = "rig"
        preprocessors = "std"
        detectors = ["first", "a.B"]
        perturbations = "identity"
        protocol.thresholds = "maximum"
    """,
    "defaults.toml": "rank_by = 'alarms'\nfalse_alarms = 'fpr'\nbaseline = ''\nmetrics = []",
}


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def read_prose(page):
    """Return the text of the Markdown file `page` without its fenced code blocks."""
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def list_links(page):
    """Return the target path and the anchor of each relative link in `page`."""
    links = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        links.append(((page.parent / path).resolve() if path else page, anchor))
    return links


def list_anchors(page):
    """Return the anchor that GitHub generates for each heading of `page`."""
    headings = re.findall(r"(?m)^#+ (.+)", read_prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def read_report(project):
    return (project.output_directory / "report.html").read_text("utf-8")


def test_relative_links_and_anchors_resolve():
    broken_links = []
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "results/README.md"]:
        for target, anchor in list_links(page):
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append((page.name, target.name, anchor))
    assert broken_links == []


def test_development_guide_names_functions_that_exist_in_the_linked_files():
    page = DOCS / "guide/development.md"
    rows = re.findall(r"\? \| `(\w+)` \| \[.+\]\((.+)\) \|", read_prose(page))
    assert len(rows) == read_prose(page).count("| Where ") > 0
    for name, path in rows:
        source = (page.parent / path).read_text("utf-8")
        assert re.search(rf"(?m)^(def|class) {name}\b", source), (name, path)


def test_index_links_to_every_page():
    linked_pages = {target for target, _ in list_links(DOCS / "README.md")}
    assert [page.name for page in DOCS.glob("*/*.md") if page.resolve() not in linked_pages] == []


def test_docs_mention_every_public_name_hook_and_built_in_plugin():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    registry = Registry()
    plugins = [plugin for kind in KINDS for plugin in registry.list_plugins(kind)]
    plugin_names = [plugin.name for plugin in plugins if not plugin.unavailable]
    names = [*bb.__all__, *HOOKS, *plugin_names]
    assert [name for name in names if not re.search(rf"`{name}[`(]", text)] == []


def test_api_reference_matches_the_docstrings():
    script = runpy.run_path(str(DOCS / "make_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["render_page"]()


def test_public_docstrings_describe_every_parameter():
    undocumented = []
    for name in set(bb.__all__) - {"hookimpl", "Label"}:  # These two cannot have a docstring.
        value = getattr(bb, name)
        assert value.__doc__, name
        if inspect.isfunction(value) or dataclasses.is_dataclass(value) or value is bb.Plugin:
            signature = inspect.signature(value, annotation_format=Format.STRING)
            for parameter in signature.parameters:
                if f" {parameter}: " not in value.__doc__:
                    undocumented.append((name, parameter))
    assert undocumented == []


def test_plugin_guide_examples_pass_their_checks_and_run_together(project):
    code_blocks = read_code_blocks(DOCS / "guide/writing-plugins.md", "python")
    bb.assert_sound(
        [project.write_file(f"plugin{index}.py", code) for index, code in enumerate(code_blocks)]
    )
    preprocessors = '[["difference", "roughness"]]'
    project.write_benchmark(
        ["mean-distance"], '"white-noise"', preprocessors, 'metrics = ["miss-rate"]'
    )
    project.run_cli("run", "bench.toml", "--out", "out", "--debug")
    assert bb.load(project.output_directory).leaderboard["miss-rate"][0] < 0.1
    assert 'img alt="Time per cell"' in read_report(project)


def test_benchmark_file_example_runs_its_grid_and_its_estimator(project):
    (benchmark,) = read_code_blocks(DOCS / "reference/benchmark-file.md", "toml")
    project.write_file("bench.toml", benchmark)
    detectors = set(project.run_benchmark().leaderboard.detector)
    assert {"svm", "pyod-knn(n_neighbors=10)"} < detectors


def test_third_party_package_can_implement_every_hook(project):
    assert all(hook in THIRD_PARTY_PLUGIN for hook in HOOKS)
    project.write_plugin(THIRD_PARTY_PLUGIN, "site/third_party.py")
    for name, text in THIRD_PARTY_FILES.items():
        project.write_file(f"site/{name}", text)
    project.env["PYTHONPATH"] = str(project.directory / "site")

    project.run_cli("run", "named", "--out", "out", "--jobs", "1")

    leaderboard = bb.load(project.output_directory).leaderboard
    assert leaderboard.detector.tolist() == ["first", "a.B"]
    assert (leaderboard.ranked_by == "alarms").all()
    assert (leaderboard.alarms >= 50).all()
    assert (leaderboard.threshold == "maximum").all()
    assert leaderboard["nuisance-alarms"].tolist() == leaderboard.fpr.tolist()
    assert 'img alt="Third party"' in read_report(project)
