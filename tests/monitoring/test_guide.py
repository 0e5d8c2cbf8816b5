"""docs/guide/monitoring.md, followed from top to bottom."""

import re
import shlex
from pathlib import Path

from support.project import ROOT

import bearingbench as bb

GUIDE = ROOT / "docs/guide/monitoring.md"


def normalize_output(text):
    """Drop the padding of tables, and the ages of files, which depend on today's date."""
    text = re.sub(r"\| +(\d+ (d|h|min)|< 2 min|&lt; 2 min) +\|", "| age |", text)
    return re.sub(r"( |-)+", r"\1", text.replace("\\\\", "/")).strip()


def run_commands(project, script):
    """Return what the last command of `script` prints. A comment gives a non-zero exit status."""
    for line in script.splitlines():
        _, *arguments = shlex.split(line, comments=True)
        if arguments[0] == "run":
            arguments += ["--debug", "--no-report"]  # both only save time
        status = re.search(r"# exits with (\d)", line)
        output = project.run_cli(*arguments, status=int(status[1]) if status else 0)
    return output


def test_guide_commands_print_what_the_guide_shows(project, capsys):
    namespace = {}
    compared_count = 0
    for language, code in re.findall(r"```(\w+)\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(code, namespace)
            output = capsys.readouterr().out
        elif language == "sh":
            output = run_commands(project, code)
        elif language == "csv":
            project.write_file("plant/manifest.csv", code)
        elif language == "cron":
            (command,) = re.findall(r"bearingbench (score .*?); bearingbench status", code)
            assert f"bearingbench {command}" in GUIDE.read_text("utf-8").replace(code, "")
        else:
            assert normalize_output(output) == normalize_output(code)
            compared_count += 1
    assert compared_count == 6
    assert "Likeliest fault: outer race" in Path("pump.html").read_text("utf-8")
    (event,) = bb.status("pump.csv").machines[0]["events"]
    assert event["acknowledgement"]["note"].startswith("Outer race")
