"""The sample sheet: a path, and optionally a name, a sex, a matched normal, a purity and whether it is a tumour."""

import re
from dataclasses import dataclass

from cnvscale.errors import CnvscaleError
from cnvscale.inputs.table import column_name, lines_of, rows_of
from cnvscale.storage import Location

_COLUMNS = {
    "path": ("path", "file", "bam", "cram", "alignments", "alignment", "file_path", "bam_path", "url"),
    "name": ("name", "sample", "sample_name", "sample_id", "id"),
    "sex": ("sex", "gender"),
    "purity": ("purity", "tumour_purity", "tumor_purity"),
    "normal": ("normal", "matched_normal", "normal_name", "normal_sample"),
    "tumour": ("tumour", "tumor", "is_tumour", "is_tumor"),
}
_SEXES = dict.fromkeys(("f", "female", "xx", "zw"), "female") | dict.fromkeys(("m", "male", "xy", "zz"), "male")
_TUMOURS = dict.fromkeys(("yes", "y", "true", "1", "x", "tumour", "tumor"), True)
_TUMOURS |= dict.fromkeys(("no", "n", "false", "0", "normal"), False)
_BLANK = ("", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "u", ".", "-", "?")


@dataclass(frozen=True)
class Request:
    """One input, as the user named it."""

    path: str
    name: str | None = None
    sex: str | None = None
    normal: str | None = None  # a sample's name, or a path
    purity: float | None = None
    tumour: bool | None = None


def _beside(sheet: Location, path: str) -> str:
    return path if "://" in path or path.startswith(("/", "~")) else sheet.sibling(path).url


def _columns(where: str, cells: list[str]) -> dict[str, int]:
    names, found = [column_name(cell) for cell in cells], {}
    for role, spellings in _COLUMNS.items():
        if spelling := next((spelling for spelling in spellings if spelling in names), None):
            if names.count(spelling) > 1:
                raise CnvscaleError(f"{where}: two columns are named {spelling}; keep one")
            found[role] = names.index(spelling)
    return found


def _purity(where: str, text: str) -> float | None:
    if text.lower() in _BLANK:
        return None
    if found := re.fullmatch(r"([0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]+)?) ?(%?)", text):
        purity = float(found[1].replace(",", ".")) / (100 if found[2] else 1)
        if 0.01 <= purity <= 1:
            return purity
    raise CnvscaleError(f"{where}: the purity {text!r} is unclear; write it like 0.6 or 60%, or leave it empty")


def read_sheet(file: Location) -> list[Request]:
    """Relative paths start at the sheet's folder."""
    rows = rows_of(file, lines_of(file.read_text()), spaces=False)
    for number, header in rows:
        if "path" in (columns := _columns(f"{file}, line {number}", header)):
            break
    else:
        raise CnvscaleError(f"{file}: no header names a `path` column; start with the line path,name,sex,normal")
    requests = []
    for number, cells in rows:
        where = f"{file}, line {number}"
        if cells[0].startswith("#") or cells == header:
            continue
        if any(cells[len(header) :]):
            raise CnvscaleError(f"{where}: more cells than the header has; quote those that hold the separator")
        row = {role: cells[i] for role, i in columns.items() if i < len(cells) and cells[i]}
        if "path" not in row:
            raise CnvscaleError(f"{where}: the path is empty; fill it in, or remove the row")
        sex, normal = row.get("sex", "").lower(), row.get("normal", "")
        if sex not in _SEXES and sex not in _BLANK:
            raise CnvscaleError(f"{where}: the sex {row['sex']!r} is unclear; write female or male, or leave it empty")
        if normal.lower().partition("?")[0].endswith((".bam", ".cram")):
            normal = _beside(file, normal)
        purity = _purity(where, row.get("purity", ""))
        tumour = row.get("tumour", "").lower()
        if tumour not in _TUMOURS and tumour not in _BLANK:
            raise CnvscaleError(f"{where}: tumour is {row['tumour']!r}; write yes or no, or leave it empty")
        partner = None if normal.lower() in _BLANK else normal
        requests.append(
            Request(_beside(file, row["path"]), row.get("name"), _SEXES.get(sex), partner, purity, _TUMOURS.get(tumour))
        )
    if not requests:
        raise CnvscaleError(f"{file}: lists no sample; add a row for each under the header")
    return requests
