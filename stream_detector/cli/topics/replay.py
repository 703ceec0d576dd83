import sys
from pathlib import Path
from typing import Annotated

import typer

from stream_detector.settings.files import FileFormat
from stream_detector.settings.kafka import Connection
from stream_detector.settings.tools import Replaying


def replay(
    data: Annotated[list[Path], typer.Argument(help="Files or folders to send.")],
    replaying: Replaying,
    connection: Connection,
    file_format: FileFormat,
) -> None:
    """Send history files to a topic, one message a row, keyed by stream."""
    from stream_detector.inputs.files.reader import read_batches
    from stream_detector.kafka.tools.replay import replay as send
    from stream_detector.model.model import Bundle

    model, topic = Bundle.load(replaying.model), replaying.topic[0]
    batches = read_batches(data, model.schema, file_format)
    sent = send(connection, topic, model.schema, batches, replaying.speed, model.gap)
    print(f"Sent {sent:,} rows to {topic}.", file=sys.stderr)
