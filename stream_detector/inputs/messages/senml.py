"""SenML (RFC 8428): a list of readings in which a base name, time and value hold for the records that follow."""

import re
from contextlib import suppress
from typing import Any, Literal

import msgspec

_Label = Literal["bn", "bt", "bu", "bv", "bs", "bver", "n", "u", "v", "vs", "vb", "vd", "s", "t", "ut"]
_RECORD = msgspec.json.Decoder(dict[_Label, Any])
_RELATIVE = re.compile(rb'"b[ntv]"|"t": ?-')


def resolved(records: list[Any]) -> list[Any]:
    """The JSON of each record with its whole name, time and value. Any other list stays as it is."""
    if not (records and _RELATIVE.search(records[0])):
        return records
    base: dict[Any, Any] = {"bn": "", "bt": 0}
    readings = []
    with suppress(ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        for record in map(_RECORD.decode, records):
            base |= {label: cell for label, cell in record.items() if label.startswith("b")}
            name = "/".join(filter(None, [base["bn"].rstrip("./:_-"), record.get("n")]))
            value = record.get("v", record.get("vb", record.get("vs", record.get("s"))))
            reading = {"n": name, "v": value + base["bv"] if "v" in record and "bv" in base else value}
            if time := base["bt"] + record.get("t", 0):  # a time before "now" becomes one that cannot be read
                reading |= {"t": time} if time > 0 else {"time": f"{-time} s ago"}
            readings += [reading] if value is not None else []
        if readings and all(reading["n"] for reading in readings):
            return list(map(msgspec.json.encode, readings))
    return records
