"""A corpus listed in a CSV file, as people and spreadsheets save one."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path

from lipread.corpora.clip import SOLE_SPEAKER, Clip
from lipread.corpora.labels import tidy
from lipread.errors import InputError

MAX_BYTES = 256 * 2**20
_REQUIRED, _OPTIONAL = ("path", "label"), ("speaker", "split", "sound_path")
_TITLE_ROWS = 50  # how far down the header may be
_CONTROL = re.compile(r"[\x00-\x08\n-\x1f\x7f]")


def read_manifest(file: Path) -> list[Clip]:
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file}: larger than the limit for a manifest, {MAX_BYTES >> 20} MB")
    try:
        text = file.read_text(encoding="utf-8-sig")
        return [_clip(file, line, cells) for line, cells in _records(file, text)]
    except UnicodeDecodeError:
        raise InputError(f"{file}: not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error as error:
        raise InputError(f"{file}: not a CSV file ({error})") from None


def _records(file: Path, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and the cells, by column, of each row below the header."""
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text + "\n\n"), delimiter=delimiter, skipinitialspace=True)
        headers = ([*map(_column, row)] for row in islice(rows, _TITLE_ROWS))
        if header := next((cells for cells in headers if set(_REQUIRED) <= set(cells)), None):
            break
    else:
        raise InputError(f"{file}: found no header with the columns path and label")
    if repeated := [name for name in (*_REQUIRED, *_OPTIONAL) if header.count(name) > 1]:
        raise InputError(f"{file}: two columns are called {repeated[0]}")

    row: list[str] = []
    end = rows.line_num
    for row in rows:
        line, end, cells = end + 1, rows.line_num, [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise InputError(
                f"{file}, line {line}: more cells than the header has; "
                f"put quotes around text that holds {delimiter!r}"
            )
        if any(cells) and [*map(_column, cells)] != header:
            yield line, dict(zip_longest(header, cells[: len(header)], fillvalue=""))
    if row:  # it has swallowed the empty line at the end, and so every row below it
        raise InputError(f"{file}, line {line}: a quote is opened and never closed")


def _column(title: str) -> str:
    return re.sub(r"^sound[ -]?path$", "sound_path", title.strip().lower())


def _clip(file: Path, line: int, cells: dict[str, str]) -> Clip:
    if empty := [name for name in (*_REQUIRED, "speaker") if cells.get(name) == ""]:
        raise InputError(f"{file}, line {line}: the {empty[0]} is empty")
    for name in (*_REQUIRED, *_OPTIONAL):
        if found := _CONTROL.search(cells.get(name, "")):
            cause = "a line break; is a quote left open?" if found[0] == "\n" else repr(found[0])
            raise InputError(f"{file}, line {line}: the {name} holds {cause}")

    def located(column: str) -> Path:
        return file.parent / Path(cells[column].replace("\\", "/")).expanduser()

    return Clip(
        located("path"),
        tidy(cells.get("speaker", SOLE_SPEAKER)),
        tidy(cells["label"]),
        cells.get("split", "").lower(),
        sound=located("sound_path") if cells.get("sound_path") else None,
    )
