"""The looks of an xlsx workbook, which the reader of its values does not give.

A sheet's XML is searched and not parsed: a parser would take five times as long as the values do.
"""

import posixpath
import re
from collections.abc import Callable, Iterator
from functools import cache, reduce
from xml.etree import ElementTree
from zipfile import ZipFile

from likely.data.formats.workbook.looks import Looks, writer_for

_BUILT_IN = {"9": "0%", "10": "0.00%", "46": "[h]:mm:ss"}  # ECMA-376, part 1, 18.8.30
_BUILT_IN |= dict.fromkeys(["18", "19", "20", "21", "45", "47"], "h:mm:ss")
_BLOCK_BYTES = 2**22
_TAG = rb"<(?:\w+:)?"
_PLACE = rb'(?=[^>]*?\br="([A-Za-z]*)([^"]*)")'
_FILLED = re.compile(_TAG + rb"c\s" + _PLACE + rb"[^>/]*>(?!\s*</)")
_FORMULA = rb"(?:" + _TAG + rb"f\b[^>]*>(?:[^<]*</[\w:]*f>)?\s*)?"
_NUMBER = rb'(?![^>]*\bt="[^n])[^>/]*>\s*' + _FORMULA + _TAG + rb"v>([^<]+)"
_MERGED = re.compile(rb'mergeCell\s+ref="([A-Z]{1,3})(\d+):[A-Z]+(\d+)"')

Writers = dict[bytes, Callable[[float], str | None]]


@cache
def _column(letters: bytes) -> int:
    return (
        reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, letters.upper(), 0) - 1
    )


def _parsed(book: ZipFile, part: str) -> ElementTree.Element:
    return ElementTree.fromstring(book.read(part))


def _writers(book: ZipFile) -> Writers:
    """By the number of each style whose format changes what a number means."""
    if "xl/styles.xml" not in book.namelist():
        return {}
    styles = _parsed(book, "xl/styles.xml")
    own = styles.iterfind("{*}numFmts/{*}numFmt")
    formats = _BUILT_IN | {each.get("numFmtId", ""): each.get("formatCode", "") for each in own}
    return {
        b"%d" % number: writer
        for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (writer := writer_for(formats.get(style.get("numFmtId", ""), "")))
    }


def _runs_of_rows(book: ZipFile, part: str) -> Iterator[bytes]:
    rest = b""
    with book.open(part) as xml:
        while block := xml.read(_BLOCK_BYTES):
            rows, end, after = block.rpartition(b"row>")
            if end:
                yield rest + rows
            rest = after if end else rest + block
    yield rest


def _looks(book: ZipFile, part: str, writers: Writers) -> Looks:
    looks = Looks()
    style = rb'(?=[^>]*?\bs="(' + b"|".join(writers) + rb')")'
    styled = re.compile(_TAG + rb"c\s" + style + _PLACE + _NUMBER)
    for xml in _runs_of_rows(book, part):
        if places := _FILLED.findall(xml):
            letters, rows = zip(*places, strict=True)
            numbers = set(map(int, set(rows)))
            if min(numbers) < 1:  # the reader of the values would count back from 2^32
                raise ValueError("a cell has no place")
            looks.filled += len(places)
            looks.last_row = max(looks.last_row, max(numbers) - 1)
            looks.last_column = max(looks.last_column, *map(_column, set(letters)))
        for number, column, row, value in styled.findall(xml) if writers else ():
            if text := writers[number](float(value)):
                looks.shown.append((int(row) - 1, _column(column), text))
        looks.merged += [(int(a) - 1, int(b) - 1, _column(c)) for c, a, b in _MERGED.findall(xml)]
    return looks


def xlsx_looks(book: ZipFile) -> dict[str, Looks]:
    """By the name of each sheet."""
    relations = _parsed(book, "xl/_rels/workbook.xml.rels")
    parts = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in relations}
    writers, found = _writers(book), {}
    for sheet in _parsed(book, "xl/workbook.xml").iterfind("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if link in parts:
            found[sheet.get("name", "")] = _looks(
                book, posixpath.normpath(parts[link])[1:], writers
            )
    return found
