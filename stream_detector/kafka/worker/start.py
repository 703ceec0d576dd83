"""Puts a worker together, and takes it apart again."""

import logging
import math
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from stream_detector.errors import closest, quoted
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.clients import reach
from stream_detector.kafka.client.fetch import Fetcher
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.client.topics import TopicSpec, ensure_topics
from stream_detector.kafka.output.outbox import Outbox
from stream_detector.kafka.output.publisher import Publisher
from stream_detector.kafka.output.transactions import TransactionalOutbox
from stream_detector.kafka.state.committer import Committer
from stream_detector.kafka.state.restore import Restorer
from stream_detector.kafka.state.silence import silent_seconds
from stream_detector.kafka.state.store import STATE_TOPIC, Store
from stream_detector.kafka.worker.changes import Changes
from stream_detector.kafka.worker.diagnosis import Diagnosis
from stream_detector.kafka.worker.member import Member, group_consumer
from stream_detector.kafka.worker.model_file import ModelFile
from stream_detector.kafka.worker.partitions import Partitions
from stream_detector.kafka.worker.periodic import PeriodicTasks
from stream_detector.kafka.worker.pipeline import Pipeline
from stream_detector.kafka.worker.worker import Worker
from stream_detector.metrics.metrics import Metrics
from stream_detector.settings.kafka import Connection, Running
from stream_detector.settings.messages import MessageFormat

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """All that a worker is told."""

    model: Path
    connection: Connection
    running: Running
    messages: MessageFormat


def new_shutdown(metrics: Metrics) -> Shutdown:
    """A worker that waits out an outage is live, since a restart would not help, and not ready."""

    def on_wait() -> None:
        metrics.alive()
        metrics.ready(False)

    return Shutdown(on_wait)


def work(job: Job, metrics: Metrics, shutdown: Shutdown) -> None:
    """Run one worker until `shutdown.request()`, which another thread or a signal handler may call."""
    connection, running = job.connection, job.running
    model_file = ModelFile(job.model, job.messages, metrics)
    existing = _input_partitions(job)
    partitions = existing or _await_input(job, metrics, shutdown)
    if shutdown.requested:
        return
    state_partitions = ensure_topics(connection, _outputs(running, partitions))[running.state_topic]
    max_streams = math.ceil(running.max_streams / sum(partitions.values()))
    latest = existing if running.start == "latest" else {}  # a partition made later has no backlog
    skip_backlog = frozenset(Partition(topic, n) for topic, count in latest.items() for n in range(count))
    _announce(job, model_file)

    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(connection, running, state_partitions, shutdown)))
        outbox = stack.enter_context(closing(_new_outbox(job, shutdown)))
        consumer = group_consumer(connection, running.group)
        diagnosis = Diagnosis(running, partitions, metrics)
        publisher = Publisher(outbox, running, diagnosis, metrics)
        owned = Partitions(Committer(consumer, outbox, store, metrics), publisher, metrics)
        restorer = Restorer(store, model_file, metrics, max_streams, skip_backlog)
        member = Member(consumer, owned, restorer, outbox, store, metrics)
        stack.callback(member.leave)
        member.join(running.topic)
        while not store.catalogue.load(timeout=2):
            shutdown.keep_waiting(f"the topic {running.state_topic}")
        fetcher = Fetcher(consumer, connection, running.topic)
        pipeline = Pipeline(owned, model_file, publisher, diagnosis, metrics, shutdown)
        changes = Changes(owned, store, model_file, max_streams)
        periodic = PeriodicTasks(
            owned, changes, model_file, fetcher, outbox, store, metrics, running.silent_after
        )
        Worker(fetcher, member, owned, pipeline, changes, periodic, store.catalogue, metrics, shutdown).run()
    log.info("Stopped.")


def _input_partitions(job: Job) -> dict[str, int]:
    """How many partitions each input topic has. One that does not exist yet is named, and left out."""
    topics = reach(job.connection).topics
    for name in job.running.topic:
        if name not in topics:
            hint = closest(name, topics)
            log.warning("The topic %s does not exist; it is read once it does.%s", quoted(name), hint)
    return {name: len(topics[name].partitions) or 1 for name in job.running.topic if name in topics}


def _await_input(job: Job, metrics: Metrics, shutdown: Shutdown) -> dict[str, int]:
    while not shutdown.requested:
        time.sleep(1)
        metrics.alive()
        if not reach(job.connection).topics.keys().isdisjoint(job.running.topic):
            return _input_partitions(job)
    return {}


def _outputs(running: Running, inputs: dict[str, int]) -> dict[str, TopicSpec]:
    every_message = {"cleanup.policy": "delete"}  # compaction would keep one message a stream
    outputs = {
        running.state_topic: STATE_TOPIC,
        running.alert_topic: TopicSpec(required=every_message),
        running.dead_letters: TopicSpec(required=every_message),
    }
    if running.score_topic:
        outputs[running.score_topic] = TopicSpec(partitions=max(inputs.values()))
    return outputs


def _new_outbox(job: Job, shutdown: Shutdown) -> Outbox:
    batching = {"linger.ms": 3} if job.running.score_topic else {}
    if job.running.delivery == "exactly-once":
        return TransactionalOutbox(job.connection, shutdown, batching, job.running.group)
    return Outbox(job.connection, shutdown, batching)


def _announce(job: Job, model_file: ModelFile) -> None:
    running, model = job.running, model_file.model
    log.info(
        "Model %s reads %s and alerts on %s, in the group %s, %s.",
        *(model.id, ", ".join(running.topic), running.alert_topic, running.group, running.delivery),
    )
    if math.isfinite(patience := silent_seconds(model, running.silent_after)):
        log.info("A stream that sends nothing for %g s is reported as silent.", patience)
    elif not model.schema.columns.records and running.silent_after is None:
        log.info("The history had no dates, so silent streams are reported only with --silent-after.")
