"""Running the checks of a plugin's contract."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bearingbench.api.errors import InputError, Unsuitable, suggestion
from bearingbench.api.plugin import KINDS, Plugin
from bearingbench.config.configured import configure_plugin
from bearingbench.config.file import to_list
from bearingbench.config.parameters import get_parameters
from bearingbench.registry.registry import Registry
from bearingbench.testing.check_context import Check, CheckContext
from bearingbench.testing.dataset_checks import DATASET_CHECKS, DatasetCheckContext
from bearingbench.testing.detector_checks import DETECTOR_CHECKS
from bearingbench.testing.metric_checks import METRIC_CHECKS
from bearingbench.testing.perturbation_checks import PERTURBATION_CHECKS, TRAINING_CHECKS
from bearingbench.testing.samples import SampleData
from bearingbench.testing.split_checks import SPLIT_CHECKS
from bearingbench.testing.threshold_checks import THRESHOLD_CHECKS
from bearingbench.testing.window_checks import PREPROCESSOR_CHECKS, WindowCheckContext
from bearingbench.workers.inline import use_single_thread
from bearingbench.workers.session import Resources, Session

_HARNESS_PATH_PREFIX = os.path.join(Path(__file__).parent.parent, "")
_CHECKS_BY_KIND = {
    "dataset": (DatasetCheckContext, DATASET_CHECKS),
    "preprocessor": (WindowCheckContext, PREPROCESSOR_CHECKS),
    "detector": (WindowCheckContext, DETECTOR_CHECKS),
    "metric": (CheckContext, METRIC_CHECKS),
    "threshold": (CheckContext, THRESHOLD_CHECKS),
    "perturbation": (CheckContext, PERTURBATION_CHECKS),
    "split": (CheckContext, SPLIT_CHECKS),
}


class Finding(NamedTuple):
    """The result of one check of one plugin. `detail` explains a failure or a skip."""

    plugin: str
    check: str
    verdict: Literal["ok", "FAIL", "skip"]
    detail: str = ""

    def __str__(self) -> str:
        detail = "".join(f"\n        {line}" for line in self.detail.splitlines())
        return f"{self.verdict:5} {self.plugin}: {self.check}{detail}"


def check(plugin: Any, /, **parameters: Any) -> list[Finding]:
    """Test a plugin against the contract of its kind, and return the findings.

    Args:
        plugin: A plugin file, an installed plugin's name, or a decorated class or function.
            A list of them is checked with one worker process, which is quicker.
        parameters: The plugin's parameters.
    """
    findings: list[Finding] = []
    with Registry() as registry, redirect_stdout(sys.stderr):  # stdout is for the findings
        plugins: list[Plugin[Any]] = []
        for source in to_list(plugin):
            plugins += _resolve_plugins(source, registry)
        sample_data = SampleData(registry)
        with Session(registry.snapshot, Resources(jobs=1, progress=False)) as session:
            for resolved in plugins:
                findings += _check_plugin(resolved, parameters, registry, sample_data, session)
    return findings


def assert_sound(plugin: Any, /, **parameters: Any) -> None:
    """For pytest: fail with every failed check and its fix, or if no check could run.

    Args:
        plugin: As for `check`.
        parameters: The plugin's parameters.
    """
    findings = check(plugin, **parameters)
    failures = [str(finding) for finding in findings if finding.verdict == "FAIL"]
    if failures or all(finding.verdict == "skip" for finding in findings):
        raise AssertionError("\n".join(failures or map(str, findings)))


def _resolve_plugins(source: Any, registry: Registry) -> list[Plugin[Any]]:
    """Return the plugins of `source`: a name, an import path, a file or a decorated object."""
    if isinstance(source, str) and not (source.endswith(".py") or os.path.isfile(source)):
        return _find_installed_plugins(source, registry)
    plugins = registry.add_plugin(source)
    if isinstance(source, str | Path):
        registry.validate_unique_names()
    if not plugins:
        raise InputError(
            f'{source} holds no plugin. Mark one with a decorator, such as @bb.detector("my-name").'
        )
    return plugins


def _find_installed_plugins(name: str, registry: Registry) -> list[Plugin[Any]]:
    installed = [plugin for kind in KINDS for plugin in registry.list_plugins(kind)]
    kinds = [plugin.kind for plugin in installed if plugin.name == name]
    if not kinds and "." in name:  # the import path of an estimator
        kinds = ["detector"]
    if not kinds:
        hint = suggestion(name, (plugin.name for plugin in installed))
        raise InputError(f"{name} is neither a plugin file nor an installed plugin. {hint}")
    registry.snapshot.add_directory(Path.cwd())
    return [registry.find_plugin(kind, name) for kind in kinds]


def _check_plugin(
    plugin: Plugin[Any],
    parameters: dict[str, Any],
    registry: Registry,
    sample_data: SampleData,
    session: Session,
) -> list[Finding]:
    parameters = getattr(plugin.factory, "check_parameters", {}) | parameters
    if plugin.kind == "dataset" and not parameters:
        path = get_parameters(plugin).get("path")
        if path and path.default in (None, path.empty):
            return [Finding(plugin.name, "records", "skip", "Give its directory with --data DIR.")]
    context_class, checks = _CHECKS_BY_KIND[plugin.kind]
    if plugin.kind == "perturbation" and plugin.tags.role == "training":
        checks = TRAINING_CHECKS
    configured = configure_plugin(registry, plugin, parameters)
    configured.code.preload_libraries()
    with use_single_thread():
        return list(_run_checks(context_class(configured, registry, sample_data, session), checks))


def _run_checks(context: CheckContext, checks: list[Check]) -> Iterator[Finding]:
    """Yield a finding for each of `checks` that applies. All of them require the first to pass."""
    plugin_name, first_name = context.configured.plugin.name, checks[0].name
    failed_names: set[str] = set()
    for name, predicate, advice, requires in checks:
        blocking_names = failed_names & {first_name, *requires}
        if blocking_names:
            detail = f"It needs {min(blocking_names)} to pass first."
            yield Finding(plugin_name, name, "skip", detail)
            continue
        try:
            has_passed, detail = predicate(context), advice
        except Exception as error:
            has_passed, detail = False, _format_error(error, advice, name == first_name)
        if has_passed:
            yield Finding(plugin_name, name, "ok")
        elif has_passed is not None:
            failed_names.add(name)
            yield Finding(plugin_name, name, "FAIL", detail)


def _format_error(error: Exception, advice: str, is_first_check: bool) -> str:
    """Return `error` with the traceback of the plugin's own code, and `advice` where it applies."""
    frames = traceback.extract_tb(error.__traceback__)
    frames_in_plugin = [
        frame for frame in frames if not frame.filename.startswith(_HARNESS_PATH_PREFIX)
    ]
    cause = f"{type(error).__name__}: {error}"
    if not frames_in_plugin or isinstance(error, InputError | Unsuitable):
        return f"{cause}\n{advice}"
    lines = ["Traceback (most recent call last):\n", *traceback.format_list(frames_in_plugin)]
    text = "".join([*lines, cause])
    # If the plugin cannot run at all, the advice on its output does not apply.
    return text if is_first_check else f"{text}\n{advice}"
