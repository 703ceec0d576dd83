"""The spacing of rows that a model expects."""

from pydantic import Field

from stream_detector.model.file.schema import Part


class Timing(Part):
    """The spacing of rows in the history, in ticks."""

    interval: int = Field(gt=0, lt=2**60)  # typical; readings are assembled onto it
    gap: int = Field(gt=0, lt=2**62)  # a longer spacing clears the window
    shortest: int = Field(ge=0, lt=2**60)  # a stream that is mostly faster has the wrong rate
    max_age: int = Field(0, ge=0, lt=2**62)  # how long a tag's reading is carried forward
