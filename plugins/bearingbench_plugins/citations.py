"""The publications behind the built-in plugins. Their entries are in references.bib."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import bearingbench as bb
from bearingbench_plugins.datasets.public_build import read_citation

# By kind of plugin: the BibTeX key for each pattern of names.
CITATION_KEYS = {
    "dataset": {
        "adi": "adi-cbm",
        "hit-sm": "wang2022",
        "ims": "lee2007",
        "phm09": "phm2009",
        "pronostia": "nectoux2012",
        "sim-sliding": "aadi-ad",
        "xjtu-sy": "wang2020",
    },
    "preprocessor": {"emi-filter": "aadi-ad"},
    "detector": {
        "aadi-ad": "aadi-ad",
        "cyclostationary": "antoni2017",
        "envelope-comb": "randall2011",
        "envelope-peaks": "randall2011",
        "ga-svdd": "ga-svdd",
        "lstm-ae": "malhotra2016",
        "mahalanobis": "ledoit2004",
        "neses": "antoni2016",
        "pretrained-knn": "bergman2020",
        "pyod-abod": "kriegel2008",
        "pyod-ae1svm": "nguyen2018",
        "pyod-cblof": "he2003",
        "pyod-copod": "li2020",
        "pyod-deepsvdd": "ruff2018",
        "pyod-ecod": "li2022",
        "pyod-hbos": "goldstein2012",
        "pyod-iforest": "liu2008",
        "pyod-inne": "bandaragoda2018",
        "pyod-kde": "latecki2007",
        "pyod-knn": "ramaswamy2000",
        "pyod-kpca": "hoffmann2007",
        "pyod-loda": "pevny2016",
        "pyod-lof": "breunig2000",
        "pyod-lunar": "goodge2022",
        "pyod-mcd": "hardin2004",
        "pyod-ocsvm": "scholkopf2001",
        "pyod-pca": "shyu2003",
        "pyod-sampling": "sugiyama2013",
        "pyod-vae": "kingma2013",
        "pyod[-.]*": "zhao2019",
        "sklearn.*": "pedregosa2011",
        "spectral-kurtosis": "antoni2006",
        "svdd": "tax2004",
        "vae": "kingma2013",
    },
    "metric": {
        "first-prediction-*": "li2015",
        "mcc": "matthews1975",
        "mon[12]": "ga-svdd",
        "monotonicity": "lei2018",
        "pauc": "mcclish1989",
        "prognosability": "coble2009",
        "robustness": "lei2018",
        "trendability": "lei2018",
        "vus-pr": "paparrizos2022",
    },
    "threshold": {
        "conformal": "vovk2005",
        "cusum": "page1954",
        "ewma": "roberts1959",
        "pot": "pickands1975",
    },
}
# BibTeX counts escaped braces too, so they are written as commands.
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_"}
    | {"{": r"\textbraceleft{}", "}": r"\textbraceright{}", "\\": r"\textbackslash{}"}
    | {"~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
)


@bb.hookimpl
def bearingbench_citations(kind: str, name: str, parameters: Mapping[str, Any]) -> list[str]:
    """Return the BibTeX entries of the built-in plugin of this `kind`, `name` and `parameters`."""
    if (kind, name) == ("dataset", "public") and "name" in parameters:
        return _format_public_entries(parameters["name"])
    patterns = CITATION_KEYS.get(kind, {})
    keys = [key for pattern, key in patterns.items() if fnmatchcase(name, pattern)]
    return [read_entries()[key] for key in keys]


@cache
def read_entries() -> dict[str, str]:
    """Return the text of each entry of references.bib, by its key."""
    entries = Path(__file__).with_name("references.bib").read_text("utf-8").strip().split("\n\n")
    return {entry[entry.index("{") + 1 : entry.index(",")]: entry for entry in entries}


def _format_public_entries(dataset_name: str) -> list[str]:
    """Return the citation that bearing-datasets gives as text, in the `note` of one entry."""
    citation = read_citation(dataset_name).translate(_LATEX_ESCAPES)
    key = "dataset-" + re.sub(r"\W+", "-", dataset_name, flags=re.ASCII)
    entry = f"@misc{{{key},\n  key = {{{key.replace('_', '-')}}},\n  note = {{{citation}}},\n}}"
    return [entry] if citation else []
