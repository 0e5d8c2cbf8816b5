"""The command line, with one module per command.

A command module defines `SUMMARY`, `add_arguments(parser)` and `run_command(**options)`, which
returns the exit status. It imports the harness inside `run_command`, so that `--help` is quick.
"""
