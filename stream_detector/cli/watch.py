from contextlib import suppress

from stream_detector.settings.kafka import Connection
from stream_detector.settings.tools import Watching


def watch(connection: Connection, watching: Watching) -> None:
    """Show the latest alerts, and then each new one as it comes."""
    from stream_detector.kafka.tools.watch import watch as show

    with suppress(KeyboardInterrupt):
        show(connection, watching)
