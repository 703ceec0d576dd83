"""The named reasons under which every input row is counted."""

from enum import IntEnum


class Status(IntEnum):
    """What became of a row. Those up to WARMING have a score."""

    SCORED = 0
    BRIDGED = 1  # a missing value was filled with the sensor's last one
    WARMING = 2  # the window is still filling, so there is no LSTM error
    SKIPPED = 3  # it does not meet --where
    MERGED = 4  # it went into a row that is scored when its interval ends, or its last part comes
    LATE = 5
    DUPLICATE = 6
    WRONG_RATE = 7  # only in the held-out rows of format 1 models; every rate is scored now
    NO_VALUES = 8  # it holds none of the model's sensors
    NO_TIME = 9
    NO_STREAM = 10
    OTHER_TAG = 11  # with one tag a row, a tag that the model does not use
    HELD = 12  # it waits for an earlier row, and is scored when that comes or is given up
    NO_MEMBER = 13  # no member of a --by model fits its value or its sensors


class Problem(IntEnum):
    """Why a stream is not watched."""

    NO_VALUES = 1
    NO_TIME = 2
    NO_WHERE_COLUMN = 3
    LATE = 4
    TIME_STANDS_STILL = 5
    MISSING_SENSORS = 6


STATUS_NAMES = [status.name.lower() for status in Status]

ADVICE = {
    Status.LATE: "Late rows are older than an earlier row of their stream. If the file holds several machines, "
    "train with --stream.",
    Status.NO_MEMBER: "No member of the model fits the --by value or the sensors of some rows. To watch those "
    "machines, train again with their history.",
}
"""What to tell a user whose file has many such rows."""
