"""Fields that say whether a reading can be trusted, as OPC's quality and status codes do."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stream_detector.inputs.messages.documents import Cell, Path, loosely, wrappers

_MARK = r"(?P<owner>.*?)(properties)?(?P<name>%s)(value|code|symbol)?"
_FOR_ANY = "quality|qualitycode|statuscode|(is)?(good|valid)"
_FOR_ONE = "q|qc|status|success|isnull"  # on a whole row, these may as well be a flow or the machine's state
_BAD_IN_OPC_DA = range(0, 64, 4)
_BAD = re.compile(r"bad|invalid|0x[89ab]\w{7}|^(false|error|stale)", re.IGNORECASE)


class Mark(NamedTuple):
    path: Path
    readings: list[Path]
    bad: frozenset[str]  # the `repr` of each cell that means bad, besides the words and OPC UA's codes

    def is_bad(self, cell: Cell) -> bool:
        if type(cell) is int and abs(cell) > 2**30:
            return cell >> 30 & 3 == 2  # the severity of an OPC UA code, signed or not
        return repr(cell) in self.bad or (type(cell) is str and bool(_BAD.search(cell)))


def find_marks(
    paths: Sequence[Path], readings: Sequence[Path], name: str | None, alone: bool = False
) -> Iterator[Mark]:
    """A mark is one reading's own, as `temp.quality` and `temp_quality` are, or stands for an object's readings.

    With `alone`, the object is one reading, so any mark beside its value is its own.
    """
    pattern = re.compile(_MARK % (re.escape(loosely(name)) if name else f"{_FOR_ANY}|{_FOR_ONE}"))
    owners: dict[str, list[Path]] = {}
    homes = {reading: loosely(*reading[:-1]) for reading in readings}
    for reading in readings:
        for outer in {*wrappers(reading), reading[:-1] if alone else reading}:
            owners.setdefault(loosely(*outer), []).append(reading)
    for path in paths if name != "none" else ():
        if not (found := pattern.fullmatch(loosely(*path))):
            continue
        owner, false = found["owner"], frozenset([] if "status" in found["name"] else ["False"])
        spellings = ["{}"] if loosely(*path).endswith("code") else ["{}", "'{}'"]  # the code "0" is no fault
        codes = false and false | {text.format(code) for text in spellings for code in _BAD_IN_OPC_DA}
        if owner in owners:
            bad = frozenset(["True", "'True'"]) if found["name"] == "isnull" else codes
            yield Mark(path, owners[owner], bad)
        elif (name or re.fullmatch(_FOR_ANY, found["name"])) and loosely(*path[:-1]).startswith(owner):
            inside = [reading for reading, home in homes.items() if home.startswith(owner)]
            yield Mark(path, inside, codes if name else false)
