"""A nightly job in a process of its own, which can be killed at a chosen step."""

import itertools
import multiprocessing
import os
import signal
import sys

import filelock  # noqa: F401  (loaded once, by the fork server)

from bearingbench.monitoring.scoring import score
from bearingbench.registry.registry import Registry

# The C functions through which a job reads or changes what is on disk.
_STEPS = {"execute", "executescript", "write", "fsync", "replace", "flock"}
Registry().readers.find("preload.npy")


def start_job(model, history, kill_step=None):
    """Score `inbox`. The job appends what it reports to `reported-<its PID>.log`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    process = context.Process(target=_run_job, args=(model, history, kill_step))
    process.start()
    return process


def _run_job(model, history, kill_step):
    step_counter = itertools.count()

    def kill_at_step(frame, event, function):
        is_step = event in ("c_call", "c_return") and function.__name__ in _STEPS
        if is_step and next(step_counter) == kill_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def log_verdicts(result):
        with open(f"reported-{os.getpid()}.log", "w") as log:
            log.write("".join(f"{row['file']} {row['verdict']}\n" for row in result.rows))

    if kill_step is not None:
        sys.setprofile(kill_at_step)
    score(model, "inbox", history=history, plugins=["plugin.py"], deliver=log_verdicts)
