"""`stream-detector console`"""

import threading

from stream_detector.settings.alerts import AlertTopic, ConsoleMetrics, Serving
from stream_detector.settings.kafka import Connection, Membership
from stream_detector.settings.messages import MessageFormat


def console(
    connection: Connection,
    alerts: AlertTopic,
    options: Serving,
    membership: Membership,
    messages: MessageFormat,
    metrics: ConsoleMetrics,
) -> None:
    """Serve the web pages on which people see episodes and answer them, until SIGTERM or Ctrl-C."""
    from stream_detector.alerts.feed import Feed
    from stream_detector.alerts.health import ServiceHealth
    from stream_detector.console.server import running_console
    from stream_detector.kafka.client.shutdown import on_stop_signal
    from stream_detector.metrics.server import serving

    feed, stop = Feed(connection, alerts.alert_topic), threading.Event()
    on_stop_signal(stop.set)
    with (
        running_console(feed, options, membership.group, messages) as address,
        serving(ServiceHealth("console", feed), metrics.monitoring),
    ):
        print(f"The console is at {address}", flush=True)
        stop.wait()
