"""Tables as Markdown, LaTeX and CSV. Names come from users, and stay text in each."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

from monai_semiweak.spreadsheet import spreadsheet_cell

LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class Table:
    """The first `names` columns hold names, and the rest hold figures."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int

    def markdown(self) -> str:
        rule = [":--"] * self.names + ["--:"] * (len(self.header) - self.names)
        header, *rows = ([_markdown(text) for text in row] for row in (self.header, *self.rows))
        return "\n".join(
            [_markdown(self.caption), "", *(f"| {' | '.join(row)} |" for row in (header, rule, *rows)), ""]
        )

    def latex(self) -> str:
        columns = "l" * self.names + "r" * (len(self.header) - self.names)
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        body = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        caption = rf"\caption{{{_latex(self.caption)}}}"
        return "\n".join([r"\begin{table}", r"\centering", caption, *body, r"\end{table}", ""])


def as_csv(rows: Sequence[Sequence[str | float]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(spreadsheet_cell, row) for row in rows)
    return text.getvalue()


def _markdown(text: str) -> str:
    # An underscore within a word means nothing in Markdown.
    return re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in " ".join(text.split()))
