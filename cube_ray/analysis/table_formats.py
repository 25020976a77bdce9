"""A table as CSV, Markdown, LaTeX and terminal output. Whatever its cells hold stays text."""

import itertools
import re

import rich.box
import rich.console
import rich.table
from rich.text import Text

from cube_ray.analysis.exhibits import Table
from cube_ray.analysis.wording import DASH, MINUS, sentences

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # or they would modify a `\\`
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        DASH: "--",
        MINUS: "$-$",
    }
)


def table_files(table: Table) -> dict[str, bytes]:
    formats = {"csv": to_csv, "md": to_markdown, "tex": to_latex}
    return {f"tables/{table.name}.{end}": write(table).encode() for end, write in formats.items()}


def column_groups(table: Table) -> list[tuple[str, int]]:
    """The upper headings, each with the number of columns under it; none if there are none."""
    groups = [column.group for column in table.columns]
    runs = [(group, len(list(run))) for group, run in itertools.groupby(groups)]
    return runs if any(groups) else []


def to_csv(table: Table) -> str:
    data = table.data if "simulated" in table.data else table.data.assign(simulated=table.simulated)
    data = data.assign(scope=table.scope) if table.scope else data
    return data.to_csv(index=False, lineterminator="\n")


def to_markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    lines = [
        f"**{_escape_markdown(table.heading)}**",
        "",
        line([_escape_markdown(f"{each.group} {each.heading}") for each in table.columns]),
        line(["--:" if each.numeric else ":--" for each in table.columns]),
        *(line([_escape_markdown(cell) for cell in row]) for row in table.cells),
        "",
        _escape_markdown(table.caption),
    ]
    return "\n".join(lines) + "\n"


def to_latex(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    groups = [
        rf"\multicolumn{{{span}}}{{c}}{{{_escape_latex(group)}}}"
        for group, span in column_groups(table)
    ]
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape_latex(table.heading)}. {_escape_latex(table.caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join('r' if each.numeric else 'l' for each in table.columns)}}}",
        r"\toprule",
        *([line(groups)] if groups else []),
        line([_escape_latex(each.heading) for each in table.columns]),
        r"\midrule",
        *(line([_escape_latex(cell) for cell in row]) for row in table.cells),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def to_terminal(table: Table) -> rich.console.Group:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for column in table.columns:
        side: rich.console.JustifyMethod = "right" if column.numeric else "left"
        grid.add_column(Text(column.heading), justify=side, overflow="fold")
    for row in table.cells:
        grid.add_row(*map(Text, row))
    caption = Text(sentences(table.scope, table.gist or ""), style="dim")
    return rich.console.Group(Text(table.heading, style="bold"), grid, caption, Text())


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.split()))


def _escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX_ESCAPES)
