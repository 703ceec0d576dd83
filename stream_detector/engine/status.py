"""The named reasons under which every input row is counted."""

from enum import IntEnum


class Status(IntEnum):
    """What became of a row. Those up to WARMING have a score."""

    SCORED = 0
    BRIDGED = 1  # a missing value was filled with the sensor's last one
    WARMING = 2  # the window is still filling, so there is no LSTM error
    SKIPPED = 3  # it does not meet --where
    MERGED = 4  # it went into an interval's row, which is scored when the interval ends
    LATE = 5
    DUPLICATE = 6
    WRONG_RATE = 7  # the stream's typical spacing is far from the model's
    NO_VALUES = 8  # it holds none of the model's sensors
    NO_TIME = 9
    NO_STREAM = 10
    OTHER_TAG = 11  # with one tag a row, a tag that the model does not use


STATUS_NAMES = [status.name.lower() for status in Status]

ADVICE = {
    Status.WRONG_RATE: "Rows at another rate than the history's were not scored. Train with --resample, "
    "or on a history at this rate.",
    Status.LATE: "Late rows are older than an earlier row of their stream. If the file holds several machines, "
    "train with --stream.",
}
"""What to tell a user whose file has many such rows."""
