"""Reads a workbook's sheets as delimited text, so that one set of rules finds the table.

The XML of .xlsx and .ods files is scanned for what calamine does not report.
"""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from dsmvc_jax.errors import InputError
from dsmvc_jax.io.file_view import IGNORED, NOT_SELECTED, FileView
from dsmvc_jax.io.files import check_zip_size, import_extra, read_chunks
from dsmvc_jax.io.options import Options
from dsmvc_jax.io.source import Source, match_names
from dsmvc_jax.io.tables.table import Table
from dsmvc_jax.io.tables.text import Text
from dsmvc_jax.io.tables.values import infer_decimal_mark

Row = Sequence[Any]
Merges = dict[int, dict[int, int]]  # the last row, by first row from 1 and by column from 0

FORMATS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PROSE_SHEET = re.compile(r"(?i)read ?me|notes?|info|about|legend|cover|contents|instructions")
_MAX_GAP = 1000  # empty rows; a shorter run may stand for absent items
_SMALL_SHEET = 2**22  # cells
_OVERLAP = 2**14  # bytes between the XML chunks that are searched; more than the longest formula
_BLANK_FORMULA = re.compile(
    rb'<c r="(\w+)"([^>]*)><f\b[^>]*(?:/>|>[^<]*</f>)(<v ?/>|<v>0?</v>|)</c>'
)
_UNCALCULATED = "has a formula that was never calculated. Open the file, recalculate and save it."


def open_sheets(source: Source, options: Options) -> list[Table]:
    """Open a table for each selected sheet; by default, each visible one that is not prose."""
    calamine = import_extra("python_calamine", "excel", source.path)
    if zipfile.is_zipfile(source.path):
        check_zip_size(source.path)
    book = calamine.CalamineWorkbook.from_path(str(source.path))
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    file, names = FileView(source, "", "", options), [sheet.name for sheet in sheets]
    reasons = {s.name: "hidden" for s in sheets if s.visible != calamine.SheetVisibleEnum.Visible}
    reasons |= dict.fromkeys(file.match_ignored(names), IGNORED)
    if not all(map(_PROSE_SHEET.fullmatch, set(names) - set(reasons))):
        reasons |= dict.fromkeys(filter(_PROSE_SHEET.fullmatch, names), "documentation")
    patterns = _select_sheets(source, names, [name for name in names if name not in reasons])
    contents = {name: rows for name in patterns if (rows := _read_sheet(book, source.path, name))}
    tables = []
    for sheet, rows in contents.items():
        is_named = any(member.partition("/")[0] == sheet for member in source.members)
        namer = source if is_named else replace(source, members=())
        name = namer.get_view_name(sheet, len(contents), options.like)
        table = Table(source, name, f"{source.path}:{sheet}", options, patterns=patterns[sheet])
        table.text, table.used_options = _to_text(rows, table.options.decimal), {*file.used_options}
        tables.append(table)
    if not tables:
        raise InputError(f"{source.path} is empty.")
    for name in (name for name in names if name not in patterns):
        tables[0].omit("sheets", [name], reasons.get(name, NOT_SELECTED))
    return tables


def _select_sheets(source: Source, names: list[str], defaults: list[str]) -> dict[str, Any]:
    """Return each sheet's column patterns. A member is `sheet`, `sheet/column`, or a column."""
    selected: dict[str, tuple[str, ...]] = {}
    current = defaults[0] if len(defaults) == 1 else None
    for member in source.members:
        sheet, _, column = member.partition("/")
        matches = match_names(member, names)
        if column and sheet in names:
            current, member = sheet, column
        elif member in names or current is None or (len(defaults) > 1 and matches):
            if matches or not source.is_restored:
                single = replace(source, members=(member,))
                selected |= single.select_members(dict.fromkeys(names, ()))
            continue
        selected[current] = (*selected.get(current, ()), member)
    return selected or dict.fromkeys(defaults, ())


def _to_text(rows: list[Row], mark: str | None) -> Text:
    """Only text cells can have decimal commas. Numeric cells are written with the same mark."""
    strings = (cell.strip() for row in rows for cell in row if isinstance(cell, str))
    mark = mark or infer_decimal_mark(strings, "\t", None)

    def format_cell(cell: Any) -> str:
        cell = cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell
        is_float = isinstance(cell, float)
        return repr(cell).removesuffix(".0").replace(".", mark or ".") if is_float else str(cell)

    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(map(format_cell, row) for row in rows)
    return Text(text.getvalue().encode(), separator="\t", decimal=mark)


def _read_sheet(book: Any, path: Path, name: str) -> list[Row]:
    is_sparse, merges = _scan_xlsx(path, name)
    if is_sparse:  # openpyxl is slow, but its memory grows only with the stored cells
        openpyxl = import_extra("openpyxl", "excel", path)
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as streamed:
            streamed[name].reset_dimensions()
            return _drop_gaps(_fill_merged(streamed[name].iter_rows(values_only=True), merges))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        sheet = book.get_sheet_by_name(name)
    if path.suffix.lower() == ".ods":
        merges = _scan_ods(path, name)
    elif not merges:
        for (first_row, column), (last_row, _) in sheet.merged_cell_ranges or ():
            merges[first_row + 1][column] = last_row + 1
    if merges or sheet.total_height * sheet.total_width <= _SMALL_SHEET:
        return list(_fill_merged(sheet.to_python(False), merges))
    return _drop_gaps(sheet.iter_rows())


def _scan_xlsx(path: Path, name: str) -> tuple[bool, Merges]:
    """Return whether the sheet spans far more cells than it stores, and its merged ranges."""
    merges: Merges = defaultdict(dict)
    if not (zipfile.is_zipfile(path) and zipfile.Path(path, "xl/workbook.xml").exists()):
        return False, merges
    n_rows, n_letters, xml = 1, 1, b""
    with zipfile.ZipFile(path) as archive:
        part, is_stale = _find_part(archive, name)
        for chunk in read_chunks(archive.open(part)):
            xml = xml[-_OVERLAP:] + chunk
            if last := re.match(rb' r="(\d+)"', xml[xml.rfind(b"<row ") + 4 :]):
                n_rows = int(last[1])
            while re.search(rb'<c r="[A-Z]{%d}' % (n_letters + 1), xml):
                n_letters += 1
            for cells in re.findall(rb'<mergeCell ref="(\w+:\w+)"', xml):
                utils = import_extra("openpyxl.utils", "excel", path)
                column, first_row, _, last_row = utils.range_boundaries(cells.decode())
                merges[first_row][column - 1] = last_row
            # A library that writes a formula stores no value, or 0. Empty text is a value.
            for cell, attributes, value in _BLANK_FORMULA.findall(xml) if b"<f" in xml else ():
                if is_stale if b"0" in value else not (value and b't="str"' in attributes):
                    raise InputError(f"{path}:{name}, cell {cell.decode()} {_UNCALCULATED}")
    return n_rows * 26**n_letters > max(_SMALL_SHEET, 4 * part.file_size), merges


def _find_part(archive: zipfile.ZipFile, name: str) -> tuple[zipfile.ZipInfo, bool]:
    """Return the sheet's XML entry, and whether the workbook marks its formulas as stale."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == name)
    link_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id).lower()
    part = next(part for part in archive.infolist() if f"/{part.filename.lower()}".endswith(target))
    return part, any(p.get("fullCalcOnLoad") in ("1", "true") for p in book.iterfind("{*}calcPr"))


def _scan_ods(path: Path, name: str) -> Merges:
    xml = zipfile.Path(path, "content.xml").read_bytes()
    merges: Merges = defaultdict(dict)
    if not re.search(rb'rows-spanned="(?!1")|:formula=', xml):
        return merges
    sheet, row, column = "", 1, 0
    for event, element in ElementTree.iterparse(io.BytesIO(xml), ("start", "end")):
        tag = element.tag.rpartition("}")[2]
        attributes = {key.rpartition("}")[2]: value for key, value in element.items()}
        if (event, tag) == ("start", "table"):
            sheet, row = attributes.get("name", ""), 1
        elif (event, tag) == ("end", "table-row"):
            row, column = row + int(attributes.get("number-rows-repeated", 1)), 0
            element.clear()
        elif event == "end" and tag.endswith("table-cell") and sheet == name:
            if "formula" in attributes and "value-type" not in attributes and not len(element):
                raise InputError(f"{path}:{name}, row {row} {_UNCALCULATED}")
            if (n_rows := int(attributes.get("number-rows-spanned", 1))) > 1:
                merges[row][column] = row + n_rows - 1
            column += int(attributes.get("number-columns-repeated", 1))
    return merges


def _fill_merged(rows: Iterable[Row], merges: Merges) -> Iterator[Row]:
    """Copy each merged range's value, which is stored once, to its other non-empty rows."""
    active: dict[int, tuple[int, Any]] = {}
    for number, row in enumerate(rows, 1):
        if active and _has_content(row):
            cells = dict(enumerate(row)) | {i: v for i, (end, v) in active.items() if number <= end}
            row = [cells.get(index, "") for index in range(max(cells) + 1)]
        active |= {i: (end, row[i]) for i, end in merges.get(number, {}).items() if i < len(row)}
        yield row


def _is_filled(cell: Any) -> bool:
    return cell is not None and bool(str(cell).strip())


def _has_content(row: Row) -> bool:
    return row.count("") < len(row) and any(map(_is_filled, row))  # `count` is the fast path


def _drop_gaps(rows: Iterable[Row]) -> list[Row]:
    """Remove empty columns, and shorten long runs of empty rows."""
    kept: list[Row] = []
    for has_content, run in groupby(rows, _has_content):
        kept += run if has_content else [() for _ in islice(run, _MAX_GAP)]
    while kept and not kept[-1]:
        kept.pop()
    columns = sorted({index for row in kept for index, cell in enumerate(row) if _is_filled(cell)})
    return [["" if i >= len(row) or row[i] is None else row[i] for i in columns] for row in kept]
