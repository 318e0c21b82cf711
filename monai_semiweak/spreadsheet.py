"""Cells of the CSV files that we write."""

import math


def spreadsheet_cell(value: str | float) -> str:
    if isinstance(value, str):  # a spreadsheet would run these as formulas
        return f"'{value}" if value.lstrip().startswith(tuple("=+-@")) else value
    return str(value) if isinstance(value, int) else "" if math.isnan(value) else f"{value:.6g}"
