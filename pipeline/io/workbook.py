"""Excel's and OpenDocument's workbooks. A sheet is laid out like a table in text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook

from sparsesweep.pipeline.io.named import NamedMatrix, check_shape, choose_variable
from sparsesweep.pipeline.io.text.cells import Row
from sparsesweep.pipeline.io.text.layout import Choices
from sparsesweep.pipeline.io.text.table import Table


def read_workbook(
    path: Path,
    variable: str | None = None,
    header: bool | None = None,
    index: bool | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    drop: Sequence[str | int] = (),
) -> NamedMatrix:
    """The table on the only sheet that holds anything, or on the sheet named `variable`."""

    def spelled(value: Any) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", decimal or ".")
        return str(value)

    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
    }
    shapes = {name: (sheet.height, sheet.width) for name, sheet in sheets.items() if sheet.height}
    # Titles and names hide the shape of a sheet's table, so none is taken to fit.
    name, note = choose_variable(shapes, variable, length=0)
    check_shape((sheets[name].total_height + 1, sheets[name].total_width + 1))
    values = enumerate(sheets[name].to_python(skip_empty_area=False), 1)
    rows = [Row(line, list(map(spelled, row))) for line, row in values][skip:]
    table = Table(rows[:1000], lambda: rows, Choices(header, index, skip, decimal, drop))
    return table.read(".", note)
