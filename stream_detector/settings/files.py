"""How a file is spelled, where the file itself cannot say. The model remembers what was settled."""

from pydantic import Field

from stream_detector.settings.base import Settings


class FileFormat(Settings):
    """File format"""

    timezone: str | None = Field(None, description="Zone of times that have none, such as Europe/Oslo.")
