"""`stream-detector run`"""

from pathlib import Path
from typing import Annotated

import typer

from stream_detector.settings.kafka import Connection, Running
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.metrics import Monitoring


def run(
    model: Annotated[Path, typer.Argument(help="Model file. Replace it to deploy a new model.")],
    connection: Connection,
    running: Running,
    messages: MessageFormat,
    monitoring: Monitoring,
) -> None:
    """Score Kafka topics and publish alerts, until SIGTERM or Ctrl-C."""
    if running.check:
        from stream_detector.kafka.tools.check import check
        from stream_detector.model.model import Bundle

        check(Bundle.load(model), connection, running.topic, messages)
        return

    from stream_detector.kafka.worker.processes import run_alone, supervise
    from stream_detector.kafka.worker.start import Job

    job = Job(model, connection, running, messages)
    if running.workers > 1:
        supervise(job, monitoring)
    else:
        run_alone(job, monitoring)
