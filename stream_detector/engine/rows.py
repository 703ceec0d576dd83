"""The rows of a batch, as the engine's stages see and annotate them."""

import hashlib
from typing import Any, Final

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_detector.arrays import Int32, Int64, UInt8
from stream_detector.model.file.schema import MAX_TEXT_CONTEXTS

Table = NDArray[Any]
"""A structured array. The dtype is named where one is declared."""

ROW = np.dtype(
    [
        (
            "index",
            "i8",
        ),  # of the batch's row at whose arrival this one is dealt with: itself, unless it WAITED
        ("source", "i8"),  # in `Sources`, which knows its origin and its --keep columns
        ("line", "i8"),  # in the matrix of values
        ("time", "i8"),
        ("repeat", "i8"),  # tells apart a stream's rows that have the same time
        ("marker", "i8"),  # a hash of the --reset-on value; 0 without one
        ("slot", "i4"),
        ("context", "u1", (MAX_TEXT_CONTEXTS,)),  # each text context's category, from 1; 0 if it is missing
        ("tag", "i2"),  # the sensor of a single reading, or WHOLE_ROW
        ("status", "u1"),
        ("flags", "u1"),  # the decision's FLAGS, and RESET
        ("notes", "u1"),  # WAITED and the other notes below, which the score ignores
        ("problem", "u1"),  # the Problem that begins at this row, if any
        (
            "match",
            "u1",
        ),  # under --where: MATCHES, or FAILS, or a bit for each comparison whose column it lacks
        ("label", "?"),
    ],
    align=True,
)

RESET: Final = 4
"""Row flag: the --reset-on column changed at this row."""

WAITED: Final = 1
"""Note: the row arrived earlier, and had a line of its own in the results then."""
DOUBTED: Final = 2
"""Note: the stream's clock has just been set back, or else this is an old row that could not be told from that."""
UPLOADED: Final = 4
"""Note: the row is late because it was sent again, or comes from a buffer."""
WATCHED_AGAIN: Final = 8
"""Note: the stream's Problem ends at this row."""
SLOW: Final = 16
"""Note: this row and the one before each came much later than rows did in the history."""
FILLED_IN: Final = 32
"""Note: no such row came. It stands between two SLOW ones, for the score's state alone."""

WHOLE_ROW: Final = -2


def markers(column: pl.Series) -> Int64:
    """A hash of each text that is the same in every release, since snapshots hold it."""
    texts = column.drop_nulls().unique()
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    hashes = pl.Series(np.frombuffer(digests, "<i8"))
    return column.replace_strict(texts, hashes, default=0, return_dtype=pl.Int64).to_numpy()


def category_codes(column: pl.Series, categories: tuple[str, ...]) -> UInt8:
    """Each text's place among `categories`, from 1, in any case; 0 for no text, and 255 for any other."""
    text, codes = column.str.strip_chars().str.to_lowercase(), range(1, len(categories) + 1)
    found = text.replace_strict(categories, codes, default=255, return_dtype=pl.UInt8).to_numpy()
    return np.where((text != "").fill_null(False).to_numpy(), found, 0).astype(np.uint8)


def renumbered(tags: Int32, sensors: Int64) -> Int32:
    """Each tag's place among `sensors`, or -1."""
    places = np.full(int(tags.max(initial=sensors.max())) + 2, -1, np.int32)
    places[sensors] = np.arange(len(sensors))
    return places[tags]
