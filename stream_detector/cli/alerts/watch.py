"""`stream-detector watch`"""

from contextlib import suppress

from stream_detector.settings.alerts import AlertTopic, Watching
from stream_detector.settings.kafka import Connection


def watch(connection: Connection, alerts: AlertTopic, watching: Watching) -> None:
    """Show the latest alerts, and then each new one as it comes. Or show what is open."""
    from stream_detector.alerts.watch import watch as show

    with suppress(KeyboardInterrupt):
        show(connection, alerts.alert_topic, watching)
