"""Running a fit in this process under the conditions that it had in a worker."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from bearingbench.api import context
from bearingbench.api.errors import InputError
from bearingbench.refitting.fit_selection import SelectedFit
from bearingbench.refitting.refit_plan import RefitPlan, plan_refit
from bearingbench.registry.generators import seed_everything
from bearingbench.registry.registry import Registry
from bearingbench.store.stored_run import StoredRun
from bearingbench.workers.inline import use_single_thread
from bearingbench.workers.pool import count_available_cores
from bearingbench.workers.session import Resources, Session
from bearingbench.workers.tasks import make_failure_reply

CHANGED_FIT_MESSAGE = "This fit differs from the run's: a plugin or a library has changed."


def prepare_refit(
    run: StoredRun,
    fit: SelectedFit,
    plugins: Sequence[Any],
    registry: Registry,
    device: str = "auto",
) -> RefitPlan:
    """Plan the `fit` of `run` on the torch `device`, and import the libraries that it needs.

    `plugins` and `registry` are as in `plan_refit`.
    """
    with Session(registry.snapshot, Resources(device=device, progress=False)) as session:
        seed_everything(0)  # as in a worker: a plugin's file may draw random numbers as it loads
        plan = plan_refit(run, fit, plugins, registry, session)
    for code in plan.pipeline_spec.code:
        code._replace(warm_up=None).preload_libraries()
    return plan


@contextmanager
def emulate_worker(fit: SelectedFit) -> Iterator[None]:
    """Set the thread limits of a worker, and convert an exception to an InputError about `fit`."""
    previous_core_count = context.current.cores
    context.current.cores = count_available_cores()
    try:
        with use_single_thread():
            yield
    except (Exception, SystemExit) as error:
        message = make_failure_reply(error).message
        raise InputError(f"{fit.detector} could not be fitted again: {message}") from error
    finally:
        context.current.cores = previous_core_count
