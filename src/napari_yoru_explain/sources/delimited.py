"""Tables of text as YORU writes them, and as Excel and R save them again."""

import csv
import io
import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_yoru_explain.core.boxes import Floats
from napari_yoru_explain.core.errors import ExplainError, bad_data, reading

MAX_TABLE_BYTES = 1_000_000_000  # about six million detections
_HEADER_LINES = 30
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_UNQUOTED_TROUBLE = re.compile(r"\r|^ |\0 ")
_MISSING = ("", "NA", "na", "NaN", "nan", "N/A", "n/a", "#N/A", "None", "null", "NULL")
_FLAGS = {
    **dict.fromkeys(("true", "1", "1.0", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "0", "0.0", "falsch", "faux", "falso"), False),
}
"""Excel saves them in its own language."""


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def column_name(title: str) -> str:
    """The name of a column, whatever letter case and spacing its title was saved with."""
    return re.sub(r"[\s.-]+", "_", title.strip().lower())


def find_header(path: Path, required: Collection[str]) -> Header | None:
    """The first line that names the required columns. Column names are ASCII in any encoding."""
    with reading(path), path.open("rb") as file:
        start = file.read(1 << 16).removeprefix(b"\xef\xbb\xbf").replace(b"\0", b"")
    lines = start.lstrip(b"\xff\xfe").splitlines()[:_HEADER_LINES]
    for (number, line), separator in itertools.product(enumerate(lines), ",;\t|"):
        cells = next(
            csv.reader([line.decode("latin-1")], delimiter=separator, skipinitialspace=True), []
        )
        names = [column_name(cell) for cell in cells]
        if set(required) <= set(names):
            return Header(number, separator, names)
    return None


class Sheet:
    """A table's cells as text, without its empty rows, by lower-case column name."""

    def __init__(
        self,
        path: Path,
        required: Collection[str],
        encoding: str = "utf-8",
        *,
        whole_lines: bool = False,
    ) -> None:
        """With `whole_lines`, a last line that was not finished is left out."""
        import pandas as pd  # only now: it would be half of the widget's start

        self.path = path
        header = find_header(path, required)
        if header is None:
            raise bad_data(f"{path} has no header line with the columns {', '.join(required)}.")
        if repeated := [name for name in header.names if name and header.names.count(name) > 1]:
            raise bad_data(f"{path} has two columns called {repeated[0]}.")
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise bad_data(f"{path} is larger than the limit of 1 GB for a table: split it.")
        with reading(path, ValueError):
            data = path.read_bytes()
            data = data[: data.rfind(b"\n") + 1] if whole_lines else data
            try:
                text = data.decode(encoding).removeprefix("\ufeff")
            except UnicodeError as error:
                raise bad_data(
                    f"{path} is not {encoding} text: save it as UTF-8, or name its code page in "
                    "the encoding setting (--encoding cp932 for Japanese Windows)."
                ) from error
            if "\0" in text:
                raise bad_data(f"{path} holds zero bytes: it is damaged, or is not UTF-8 text.")
            body = re.split(r"\r\n|\r|\n", text, maxsplit=header.line)[-1] if header.line else text
            # Rows that are longer than the header begin with row names, as R writes them.
            cells = pd.read_csv(
                io.BytesIO(body.encode()),
                sep=header.separator,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
        titles = zip(header.names, cells.columns, strict=False)
        self.titles = {name: unguarded(title.strip()) for name, title in titles if name}
        """Each column's title as the user wrote it."""
        if not isinstance(cells.index, pd.RangeIndex) and (cells.iloc[:, -1] == "").all():
            cells = cells.reset_index(allow_duplicates=True)  # or end with a spare separator
        cells.index = pd.RangeIndex(len(cells)) + header.line + 2  # as an editor numbers lines
        cells.columns = pd.Index([*header.names, *[""] * cells.shape[1]][: cells.shape[1]])
        doubtful = cells[cells.iloc[:, 0] == ""]
        self.cells = cells.drop(doubtful.index[(doubtful == "").all(axis=1)])
        self._decimal_marks: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self.cells.columns

    def __len__(self) -> int:
        return len(self.cells)

    def line(self, row: int) -> int:
        """The row's line in the file, as an editor numbers it."""
        return int(self.cells.index[row])

    def keep(self, rows: Any) -> None:
        self.cells = self.cells[rows]

    def texts(self, name: str) -> list[str]:
        if name not in self:
            return [""] * len(self)
        plain = {text: unguarded(text) for text in self.cells[name].unique()}
        return [plain[text] for text in self.cells[name]]

    def numbers(self, name: str, *, whole: bool = False, required: bool = False) -> Floats:
        """NaN where a cell, or the column, is missing."""
        if name not in self:
            return np.full(len(self), np.nan)
        texts = self.cells[name].to_numpy()
        joined = "".join(texts)
        self._decimal_marks |= {mark for mark in ".," if mark in joined}
        if len(self._decimal_marks) > 1:
            raise bad_data(
                f"{self.path} has both points and commas in its numbers (see column {name}): "
                "save it without thousands separators."
            )
        try:
            values = texts.astype(float)
        except ValueError:
            values = np.array(
                [self._number(name, row, text) for row, text in enumerate(texts)], float
            )
        self.refuse(name, np.isinf(values) | (np.isnan(values) & required), "a number")
        if whole:
            # 1,000 and 1.000 are a thousand to some programs and one to others.
            grouped = (
                [bool(re.fullmatch(r"\s*[1-9]\d{0,2}[.,]\d{3}\s*", t)) for t in texts]
                if re.search(r"[.,]\d{3}", joined)
                else False
            )
            odd = (values != np.round(values)) | (abs(values) > 2**53) | grouped
            self.refuse(name, odd & ~np.isnan(values), "a plain whole number")
        return values

    def flags(self, name: str) -> list[bool | None]:
        words = [text.strip().lower() for text in self.texts(name)]
        unknown = [word not in _FLAGS and word not in map(str.lower, _MISSING) for word in words]
        self.refuse(name, unknown, "true or false")
        return [_FLAGS.get(word) for word in words]

    def rows(self, columns: Mapping[str, type]) -> list[dict[str, Any]]:
        """Those of the columns that it has, each cell as its type. What is missing is None."""
        cells: dict[str, list[Any]] = {}
        for name, kind in columns.items():
            if kind is str and name in self:
                cells[name] = [text or None for text in self.texts(name)]
            elif kind is bool and name in self:
                cells[name] = self.flags(name)
            elif name in self:
                numbers = self.numbers(name, whole=kind is int).tolist()
                cells[name] = [None if math.isnan(one) else kind(one) for one in numbers]
        return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]

    def _number(self, name: str, row: int, text: str) -> float:
        try:
            return np.nan if text.strip() in _MISSING else float(text.replace(",", "."))
        except ValueError:
            raise self._error(name, row, "a number") from None

    def refuse(self, name: str, rows: Any, wanted: str) -> None:
        if np.any(rows):
            raise self._error(name, int(np.argmax(rows)), wanted)

    def _error(self, name: str, row: int, wanted: str) -> ExplainError:
        line, text = self.line(row), self.cells[name].iloc[row]
        return bad_data(
            f"{self.path}, line {line}: {name} is {text[:40]!r}, which is not {wanted}."
        )


def guarded(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def cell(value: Any) -> str:
    """Floats read back exactly, and what is missing is empty."""
    if isinstance(value, float):
        return "" if math.isnan(value) else float.__repr__(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    return "" if value is None else guarded(value) if isinstance(value, str) else str(value)


def csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    return text_lines([cell(value) for value in row] for row in rows)


def text_lines(rows: Iterable[Sequence[str]]) -> bytes:
    """Rows of cells that are text already, as they stand."""
    buffer = io.StringIO()
    plain = csv.writer(buffer, lineterminator="\n")
    quoted = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        # The plain writer leaves these unquoted, and they would not read back.
        needs_quotes = _UNQUOTED_TROUBLE.search("\0".join(row))
        (quoted if needs_quotes else plain).writerow(row)
    return buffer.getvalue().encode(errors="backslashreplace")
