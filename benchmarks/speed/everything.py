"""Time every plugin and command at two sizes. Usage: everything.py [plugins] [commands] [api]

The large size is ten times the small one. Plugins are timed on one core, as in a worker.
"""

import os
import sys
import warnings

from bearingbench.workers.worker import WORKER_ENVIRONMENT


def main() -> None:
    # The thread limits apply only if they are set before NumPy is imported.
    if any(os.environ.get(name) != value for name, value in WORKER_ENVIRONMENT.items()):
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | WORKER_ENVIRONMENT)

    from every_command import measure_commands
    from every_plugin import measure_plugins
    from research_api import measure_research_api
    from timing import use_temporary_directory

    warnings.simplefilter("ignore")
    parts = {"plugins": measure_plugins, "commands": measure_commands, "api": measure_research_api}
    for name in sys.argv[1:] or parts:
        with use_temporary_directory():
            parts[name]()


if __name__ == "__main__":
    main()
