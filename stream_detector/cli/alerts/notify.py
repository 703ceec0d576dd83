"""`stream-detector notify`"""

from stream_detector.errors import UserError
from stream_detector.settings.alerts import AlertTopic, Notifying, OptionalConnection, ServiceMetrics


def notify(
    connection: OptionalConnection, alerts: AlertTopic, options: Notifying, metrics: ServiceMetrics
) -> None:
    """Tell people of each episode by mail, chat, pager or webhook, until SIGTERM or Ctrl-C."""
    from stream_detector.alerts.notify import service
    from stream_detector.kafka.client.shutdown import Shutdown, on_stop_signal

    if options.test:
        service.send_trial(options)
        return
    if not connection.brokers:
        raise UserError("--brokers is required.")
    shutdown = Shutdown()
    on_stop_signal(shutdown.request)
    service.notify(connection, alerts.alert_topic, options, metrics.monitoring, shutdown)
