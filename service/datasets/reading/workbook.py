"""Read a sheet of a workbook."""

from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from service.datasets.reading import header, records
from service.datasets.reading.room import check_size, past_limit
from service.datasets.reading.table import Table, listed
from service.datasets.report import Report
from service.datasets.rules import quoted
from service.datasets.schemas import FileOptions
from service.errors import InvalidData


def read(path: Path, options: FileOptions, report: Report) -> Table:
    report.format = "workbook"
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _sheet(book, options.sheet, report)
            check_size(sheet.height, sheet.width)
            rows = sheet.to_python(empty_as_none=True)
    except CalamineError as error:
        if "Cell limit" in str(error):
            raise past_limit("cells in a sheet", 100_000_000, "Clear the cells far outside the table") from error
        raise InvalidData("The workbook is damaged or has a password. Save it again as xlsx or CSV.") from error
    report.sheet = sheet.name
    return records.of_lists(rows, (sheet.start or (0, 0))[0] + 1, options.header_row, report)


def _sheet(book: CalamineWorkbook, wanted: str | None, report: Report) -> Any:
    """Without a wish, take the first visible sheet that is not small beside the others, as a cover is."""
    names = book.sheet_names
    if wanted is not None:
        numbered = {str(i): name for i, name in enumerate(names, 1)} | {name: name for name in names}
        if wanted not in numbered:
            raise InvalidData(f"sheet: there is no sheet {quoted(wanted)}. The sheets are {listed(names)}.")
        return book.get_sheet_by_name(numbered[wanted], load_merged_cells=False)
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    sheets = [
        book.get_sheet_by_name(sheet.name, load_merged_cells=False)
        for sheet in book.sheets_metadata
        if (sheet.typ, sheet.visible) == shown
    ]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise header.no_rows()
    largest = max(sheet.height * sheet.width for sheet in sheets)
    chosen = next(sheet for sheet in sheets if 3 * sheet.height * sheet.width >= largest)
    if len(sheets) > 1:
        report.note("other_sheets", "Read one sheet of several. sheet picks another.", warn=True, count=len(sheets) - 1)
    return chosen
