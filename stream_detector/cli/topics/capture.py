import signal
import sys
from threading import Event

from stream_detector.atomic import atomic_write
from stream_detector.settings.kafka import Connection
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.tools import Capturing


def capture(connection: Connection, capturing: Capturing, message_format: MessageFormat) -> None:
    """Save a stretch of a topic as a CSV file to train on."""
    from stream_detector.kafka.client.clients import reach
    from stream_detector.kafka.tools.capture import capture as save

    reach(connection)  # while Ctrl-C still ends the command
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with atomic_write(capturing.out) as file:
        summary = save(connection, capturing, message_format, file, stop)
    print(summary, file=sys.stderr)
