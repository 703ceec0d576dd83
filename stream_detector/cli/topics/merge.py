"""`stream-detector merge`"""

from stream_detector.settings.kafka import Connection
from stream_detector.settings.tools import Merging


def merge(connection: Connection, merging: Merging) -> None:
    """Copy topics that each hold some of a machine's sensors into one, until SIGTERM or Ctrl-C."""
    from stream_detector.kafka.client.shutdown import Shutdown, on_stop_signal
    from stream_detector.kafka.tools.merge import merge as copy

    shutdown = Shutdown()
    on_stop_signal(shutdown.request)
    copy(connection, merging, shutdown)
