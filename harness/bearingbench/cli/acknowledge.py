"""`bearingbench acknowledge`."""

from argparse import ArgumentParser

SUMMARY = "close a machine's open event"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("history", metavar="HISTORY", help="the CSV file that `score --history` keeps")
    add("--unit", help="the machine, where several have an open event")
    add("--note", default="", metavar="TEXT", help="what was found or done")


def run_command(history: str, unit: str | None, note: str) -> int:
    """Call `bb.acknowledge` with `history`, `unit` and `note`, and return 0."""
    from bearingbench.monitoring.status import acknowledge

    events = acknowledge(history, unit=unit, note=note)
    for event in events:
        first_alarm = event["first_alarm"]["time"]
        print(f"Acknowledged the event of {event['machine']}, first alarm {first_alarm}.")
    if not events:
        print("No event is open.")
    return 0
