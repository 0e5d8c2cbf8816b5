"""Run each worked example of the docs, and compare its output with the output on the page.

The language of a code block determines what it is:

- A block whose first line is a comment with a file name is written to that file.
- A `console` block is a command, followed by its output. A line "..." matches any number of lines.
- A `python` block is executed, and the next `text` block is its output.
"""

import re
import shlex

import pytest
from support.project import ROOT

DOCS = ROOT / "docs"
PAGES = [page for page in sorted(DOCS.rglob("*.md")) if "```console" in page.read_text("utf-8")]
DECIMAL = r"-?\d+\.\d+"


def run_command(project, command, expected):
    arguments = shlex.split(command.removeprefix("$ bearingbench "))
    if arguments[0] == "run":
        arguments += ["--debug", "--device", "cpu"]  # Start no worker, and do not look for a GPU.
    if expected.startswith("error: "):
        output = project.run_cli(*arguments, status=2)
        return output[output.index("error: ") :]  # Skip the progress bar.
    return project.run_cli(*arguments)


def iterate_outputs(page, project, capsys):
    """Run the code blocks of `page`, and yield the expected and the actual output of each step."""
    namespace = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        file_header = re.match(r"# (\S+\.(?:py|toml))\n", code)
        if file_header:
            project.write_file(file_header[1], code)
        elif language == "console":
            command, _, expected = code.partition("\n")
            yield expected, run_command(project, command, expected)
        elif language == "python":
            exec(code, namespace)
        elif language == "text":
            yield code, capsys.readouterr().out


def normalize_lines(text):
    """Return the lines of `text` with single spaces between words, and with POSIX paths."""
    return [" ".join(line.split()) for line in text.replace("\\", "/").rstrip().splitlines()]


def assert_output_matches(expected, actual):
    """Require equal text, except that decimal numbers may differ by 1% or by 0.002."""
    pattern = ""
    for line in normalize_lines(expected):
        if line == "...":
            pattern += r"(?:.*\n)*?"
        else:
            literals = map(re.escape, re.split(DECIMAL, line))
            pattern += f"({DECIMAL})".join(literals) + "\n"
    match = re.fullmatch(pattern, "".join(f"{line}\n" for line in normalize_lines(actual)))
    assert match, f"The page shows:\n{expected}\nThe actual output is:\n{actual}"
    expected_numbers = [float(number) for number in re.findall(DECIMAL, expected)]
    actual_numbers = [float(number) for number in match.groups()]
    assert actual_numbers == pytest.approx(expected_numbers, rel=0.01, abs=0.002)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(DOCS).as_posix())
def test_worked_example_prints_the_output_on_its_page(project, capsys, page):
    outputs = list(iterate_outputs(page, project, capsys))
    assert any(expected != "...\n" for expected, _ in outputs)
    for expected, actual in outputs:
        assert_output_matches(expected, actual)
