"""BibTeX covers the data and methods of a run, and nothing else."""

import re
import shutil
import subprocess
from fnmatch import filter as filter_names

import pytest
from support.project import ROOT, make_detector_source

import bearingbench as bb
from bearingbench.registry.registry import Registry
from bearingbench.reporting.citations import collect_citations
from bearingbench_plugins.citations import CITATION_KEYS, read_entries

HOOK = """
@bb.hookimpl
def bearingbench_citations(name):
    return ["@misc{mine2027, title = {Mine}}"] if name == "mine" else []
"""


def list_keys(bibtex):
    return re.findall(r"@\w+\{([^,]+),", bibtex)


def test_bibtex_has_each_used_source_once_and_names_uncited_detectors(project):
    project.write_plugin(make_detector_source("mine") + HOOK)
    detectors = "['mine', { use = 'rms', as = 'a@b' }, { use = 'neses', as = 'entropy' }]"
    dataset = "{ use = 'sim-rolling', bearings = 1, snapshots = 50, samples = 512, window = 512 }"
    project.write_benchmark(detectors, dataset, more="metrics = ['trendability', 'robustness']")
    run = project.run_benchmark()

    bibtex = bb.format_bibtex(run, plugins=["plugin.py"])

    assert list_keys(bibtex) == ["bearingbench", "mine2027", "antoni2016", "lei2018"]
    assert "% For trendability, robustness\n@article{lei2018," in bibtex
    assert bibtex.endswith("% No publication is registered for a at b\n")
    assert "registered for mine, a at b" in bb.format_bibtex("out")
    shutil.unpack_archive(bb.archive(run), "unpacked")
    assert (project.directory / "unpacked/references.bib").read_text("utf-8") == bibtex


def test_citation_table_matches_the_plugins_and_the_bibliography():
    registry = Registry()
    for kind, keys in CITATION_KEYS.items():
        names = [plugin.name for plugin in registry.list_plugins(kind)]
        assert [pattern for pattern in keys if not filter_names(names, pattern)] == []
    used_keys = {key for keys in CITATION_KEYS.values() for key in keys.values()}
    assert used_keys == set(read_entries())


@pytest.mark.skipif(not shutil.which("bibtex"), reason="BibTeX is not installed")
def test_bibtex_program_reads_every_entry_without_warning(project):
    public_entries = collect_citations(Registry(), "dataset", "public", {"name": "xjtu_sy"})
    assert r"Li, N., \& Li, N. (2020)" in public_entries[0]
    entries = [*read_entries().values(), *public_entries]
    project.write_file("all.bib", "\n\n".join(entries))
    project.write_file("all.aux", "\\citation{*}\n\\bibstyle{plain}\n\\bibdata{all}\n")

    process = subprocess.run(["bibtex", "-terse", "all"], capture_output=True, text=True)

    assert (process.returncode, process.stdout) == (0, "")
    assert (project.directory / "all.bbl").read_text("utf-8").count(r"\bibitem") == len(entries)


def test_citation_file_has_the_current_version():
    assert f"\nversion: {bb.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
