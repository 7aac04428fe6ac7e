"""Tables as CSV files, in which text stays text."""

from pathlib import Path

import pandas as pd

from hotloop.support.files import write_text


def write_csv(rows: pd.DataFrame, path: Path) -> None:
    def text(cell: object) -> object:
        # A spreadsheet would run such a cell as a formula.
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    write_text(path, rows.map(text).to_csv(index=False, float_format="%.9g", lineterminator="\n"))
