"""The spacing of rows that a model expects."""

from pydantic import Field

from stream_detector.model.file.schema import Part


class Angle(Part):
    """A sensor whose readings wrap round, so that the mean of 359 and 1 degrees is 0."""

    sensor: int = Field(ge=0)
    turn: float = Field(gt=0)  # a full one, in its unit
    signed: bool  # it runs from minus half a turn, and not from 0


class Timing(Part):
    """The spacing of rows in the history, in ticks."""

    interval: int = Field(gt=0, lt=2**60)  # typical; readings are assembled onto it
    gap: int = Field(gt=0, lt=2**62)  # a longer spacing clears the window, unless it is the stream's own rate
    shortest: int = Field(ge=0, lt=2**60)  # a shorter spacing is far from the history's
    max_age: int = Field(0, ge=0, lt=2**62)  # how long a tag's reading is carried forward
    angles: tuple[Angle, ...] = ()  # among the readings that are assembled
    # A stream has a rate of its own when this share of its last spacings is below `shortest` or above `gap`.
    # Format 1 models scored no row at three quarters, and so their scores stay as they were.
    other_rate: float = Field(0.75, gt=0, le=1)
    # Rows are filled in where they lie further apart than this, or by default than `gap`.
    slow: int | None = Field(None, gt=0, lt=2**62)
