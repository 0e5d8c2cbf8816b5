"""Tables for papers, in LaTeX with booktabs."""

import re
from collections.abc import Iterable, Sequence
from math import isnan

from bearingbench.api.errors import InputError, suggestion
from bearingbench.evaluation.ranking import RankingRow, RankingTable
from bearingbench.protocol.settings import NONSTANDARD_MARK
from bearingbench.reporting.display import Percentage, Table, format_cell
from bearingbench.reporting.leaderboard import (
    build_leaderboard_table,
    compute_spread_cells,
    format_metric_heading,
    get_metric_info,
    list_spread_columns,
    wrap_metric_value,
)
from bearingbench.reporting.pairwise import PairwiseComparison
from bearingbench.reporting.tables import merge_key_columns
from bearingbench.store.info import RunInfo
from bearingbench.store.text import escape_latex, format_count, format_ordinal

_MAX_UNWRAPPED_LENGTH = 70
# pdfLaTeX stops at a character that it does not know, so this macro prints its code point instead.
_CHARACTER_MACRO = (
    r"\providecommand{\bbletter}[2]{\ifdefined\Umathchar#1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else{[}U+#2{]}\fi\fi}"
)
_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[landscape,margin=15mm]{geometry}
\usepackage{booktabs,graphicx}
\newsavebox{\content}
\newcommand{\fitted}[1]{\sbox{\content}{\input{#1}}%
  \ifdim\wd\content>\linewidth\sbox{\content}{\resizebox{\linewidth}{!}{\usebox{\content}}}\fi
  \ifdim\dimexpr\ht\content+\dp\content>.8\textheight
    \sbox{\content}{\resizebox*{!}{.8\textheight}{\usebox{\content}}}\fi
  \usebox{\content}}
\begin{document}
"""


def format_tabular(table: Table) -> str:
    """Return `table` as a `tabular` environment."""
    cells = table.format_cells()
    alignments = []
    for is_numeric, texts in zip(table.is_numeric, zip(*cells, strict=True), strict=True):
        text_alignment = "p{11cm}" if max(map(len, texts)) > _MAX_UNWRAPPED_LENGTH else "l"
        alignments.append("r" if is_numeric else text_alignment)
    return _format_booktabs(table, alignments, [list(map(_escape_text, row)) for row in cells])


def validate_columns(columns: Sequence[str], tables: Sequence[RankingTable], option: str) -> None:
    """Raise InputError unless each of `columns`, the value of `option`, is in one of `tables`."""
    known_columns = dict.fromkeys(column for table in tables for column in table.columns)
    for name in columns:
        if name not in known_columns:
            hint = suggestion(name, known_columns)
            raise InputError(f"{option}: this run has no metric {name!r}. {hint}")


def build_paper_table(comparison: PairwiseComparison, columns: Sequence[str]) -> tuple[Table, str]:
    """Return the means and standard deviations: as a table of text, and in LaTeX.

    Args:
        comparison: The leaderboard, which must have a ranked row.
        columns: The metric columns to show. If empty, each metric without its parts.
    """
    info, rows = comparison.info, comparison.ranked_rows
    columns = columns or [name for name in comparison.leaderboard.columns if name in info.metrics]
    columns = [name for name in columns if any(row.get_values(name) for row in rows)]
    leaderboard_table = merge_key_columns(build_leaderboard_table(comparison.leaderboard, info))
    names = [row[1] for row in leaderboard_table.rows[: len(rows)]]
    text_rows = [[name] for name in names]
    latex_rows = [[_escape_text(name)] for name in names]
    for column in columns:
        metric = get_metric_info(info, column)
        means = [round(row.get_mean(column), 12) for row in rows]
        defined_means = [mean for mean in means if not isnan(mean)]
        best_mean = max(defined_means) if metric.higher_is_better else min(defined_means)
        for index, row in enumerate(rows):
            text = _format_mean_and_spread(row, column, info)
            text_rows[index].append(text)
            cell = r" $\pm$ ".join(map(_escape_text, text.split(" ± "))).replace("-", "$-$")
            is_best = means[index] == best_mean and not text.startswith(">")
            latex_rows[index].append(rf"\textbf{{\boldmath {cell}}}" if is_best else cell)
    units = format_count(len(comparison.units), comparison.unit_noun)
    seeds = " (and over seeds)" if list_spread_columns(comparison.leaderboard) else ""
    table = Table(
        title=f"{leaderboard_table.title}, for a paper",
        columns=["method", *(format_metric_heading(info, name) for name in columns)],
        rows=text_rows,
        caption=(
            f"Mean ± standard deviation over {units}{seeds}, at the "
            f"{format_ordinal(comparison.percentile)} percentile. Bold marks the best mean, and "
            "does not imply significance."
        ),
        notes=leaderboard_table.notes,
    )
    return table, _format_booktabs(table, "l" + "r" * len(columns), latex_rows)


def format_document(tables: Iterable[tuple[str, Table]]) -> str:
    """Return a document with a page for each file name and table in `tables`."""
    pages = [
        f"\\section*{{{_escape_text(table.title)}}}\n{_escape_text(table.caption)}\n\n"
        f"\\medskip\\noindent\\fitted{{{file_name}}}\n\\clearpage\n"
        for file_name, table in tables
    ]
    return f"{_PREAMBLE}{_CHARACTER_MACRO}\n{''.join(pages)}\\end{{document}}\n"


def _format_mean_and_spread(row: RankingRow, column: str, info: RunInfo) -> str:
    """Return "mean ± SD over units (SD over seeds)", without the parts that are undefined."""
    mean_text = format_cell("", wrap_metric_value(info, column, row.get_mean(column)))
    decimal_count = len(mean_text.partition(".")[2])
    text = mean_text
    deviations = compute_spread_cells(row, column, info)
    for template, deviation in zip((" ± {}", " ({})"), deviations, strict=True):
        if isnan(deviation):
            continue
        if isinstance(deviation, Percentage):
            text += template.format(format_cell("", deviation))
        else:
            text += template.format(f"{deviation:.{decimal_count}f}")
    return text


def _format_booktabs(table: Table, alignments: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return the escaped `rows` under the columns of `table`, with its texts as comments."""
    header_cells = list(map(_escape_text, table.columns))
    header, *body = (" & ".join(row) + r" \\" for row in [header_cells, *rows])
    lines = [rf"\begin{{tabular}}{{{''.join(alignments)}}}", r"\toprule", header, r"\midrule"]
    lines += [*body, r"\bottomrule"]
    if NONSTANDARD_MARK in table.title + table.caption:  # comments do not reach the paper
        lines.append(rf"\multicolumn{{{len(alignments)}}}{{l}}{{The split is {NONSTANDARD_MARK}.}}")
    lines.append(r"\end{tabular}")
    if any(r"\bbletter" in line for line in lines):
        lines.insert(0, f"{_CHARACTER_MACRO}%")
    texts = table.title, table.caption, *table.notes
    comments = [f"% {' '.join(text.split())}" for text in texts]
    return "\n".join([*comments, *lines]) + "\n"


def _escape_text(text: str) -> str:
    """Escape `text`, replace its control characters, and wrap each non-ASCII character."""
    text = escape_latex(re.sub(r"[\x00-\x1f\x7f]", " ", text))
    return re.sub(r"[^ -~]", lambda match: rf"\bbletter{{{match[0]}}}{{{ord(match[0]):04X}}}", text)
