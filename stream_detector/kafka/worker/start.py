"""Puts a worker together, and takes it apart again."""

import logging
import math
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from confluent_kafka.admin._metadata import TopicMetadata

from stream_detector.errors import UserError, closest, quoted
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.clients import reach
from stream_detector.kafka.client.fetch import Fetcher
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.client.topics import (
    LEAST_MESSAGE_BYTES,
    Topic,
    TopicSpec,
    compacted_topics,
    ensure_topics,
    replicas_of,
)
from stream_detector.kafka.diagnosis import Diagnosis
from stream_detector.kafka.output.outbox import Outbox
from stream_detector.kafka.output.publisher import Publisher
from stream_detector.kafka.output.transactions import TransactionalOutbox
from stream_detector.kafka.state.committer import Committer
from stream_detector.kafka.state.group import Group
from stream_detector.kafka.state.model_file import ModelFile
from stream_detector.kafka.state.orphans import Orphans
from stream_detector.kafka.state.restore import Restorer
from stream_detector.kafka.state.silence import timeouts
from stream_detector.kafka.state.store import STATE_TOPIC, Store
from stream_detector.kafka.worker.absences import Absences
from stream_detector.kafka.worker.changes import Changes
from stream_detector.kafka.worker.decoding import MessageDecoder
from stream_detector.kafka.worker.member import Member, group_consumer, watch_rejoining
from stream_detector.kafka.worker.moves import Moves
from stream_detector.kafka.worker.partitions import Partitions
from stream_detector.kafka.worker.periodic import PeriodicTasks
from stream_detector.kafka.worker.pipeline import Pipeline
from stream_detector.kafka.worker.worker import Worker
from stream_detector.metrics.metrics import Metrics
from stream_detector.settings.kafka import Connection, Running
from stream_detector.settings.messages import MessageFormat

log = logging.getLogger(__name__)

_ALERTS_KEPT_MS = 365 * 86_400_000  # the console's history, and its open episodes, last only as long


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
    running = job.running
    model_file = ModelFile(job.model, job.messages, metrics)
    existing = _inputs(job)
    inputs = existing or _await_input(job, metrics, shutdown)
    if shutdown.requested:
        return
    outputs = _ensure_outputs(job, inputs)
    counts = {name: len(topic.partitions) or 1 for name, topic in inputs.items()}
    model_file.max_streams = math.ceil(running.max_streams / sum(counts.values()))
    model_file.several_topics = len(running.topic) > 1
    latest = existing if running.start == "latest" else {}  # a partition made later has no backlog
    skip_backlog = frozenset(Partition(topic, number) for topic in latest for number in range(counts[topic]))
    _announce(job, model_file)
    while not shutdown.requested:
        _serve(job, model_file, outputs, counts, skip_backlog, metrics, shutdown)
        if not shutdown.requested:
            metrics.ready(False)
            log.warning("A rebalance has not ended, so this worker has left the group and joins again.")
    log.info("Stopped.")


def _serve(
    job: Job, model_file: ModelFile, outputs: dict[str, Topic], counts: dict[str, int],
    skip_backlog: frozenset[Partition], metrics: Metrics, shutdown: Shutdown,
) -> None:  # fmt: skip
    """As one member of the group, with clients of its own."""
    connection, running = job.connection, job.running
    with ExitStack() as stack:
        store = stack.enter_context(
            closing(Store(connection, running, outputs[running.state_topic], shutdown))
        )
        group = stack.enter_context(closing(Group(connection, running.group, store)))
        outbox = stack.enter_context(closing(_new_outbox(job, outputs, shutdown)))
        consumer = group_consumer(connection, running.group)
        diagnosis = Diagnosis(running, counts, metrics)
        publisher = Publisher(outbox, running, outputs, diagnosis, metrics)
        partitions = Partitions(Committer(consumer, outbox, store, metrics), publisher, metrics)
        restorer = Restorer(store, group, model_file, diagnosis, skip_backlog)
        member = Member(consumer, partitions, restorer, outbox, store, metrics, watch_rejoining(connection))
        stack.callback(member.leave)
        member.join(running.topic)
        while not store.catalogue.load(timeout=2):
            shutdown.keep_waiting(f"the topic {running.state_topic}")
        fetcher = Fetcher(consumer, connection, running.topic)
        decoder = MessageDecoder(model_file, shutdown)
        moves = Moves(partitions, group, store, fetcher, decoder, diagnosis, metrics)
        pipeline = Pipeline(partitions, decoder, moves, publisher, diagnosis, metrics)
        changes = Changes(
            partitions, store, model_file, Orphans(store, group, running.group, running.alert_topic), metrics
        )
        absences = Absences(partitions, changes, group, diagnosis, running)
        periodic = PeriodicTasks(
            partitions, changes, absences, model_file, fetcher, outbox, group, diagnosis, metrics
        )
        Worker(
            fetcher, member, partitions, pipeline, changes, moves, periodic,
            diagnosis, store.catalogue, metrics, shutdown,
        ).run()  # fmt: skip


def _inputs(job: Job) -> dict[str, TopicMetadata]:
    """A topic that does not exist yet is named in the log, and left out."""
    topics = reach(job.connection).topics
    for name in job.running.topic:
        if name not in topics:
            hint = closest(name, topics)
            log.warning("The topic %s does not exist; it is read once it does.%s", quoted(name), hint)
    return {name: topics[name] for name in job.running.topic if name in topics}


def _await_input(job: Job, metrics: Metrics, shutdown: Shutdown) -> dict[str, TopicMetadata]:
    while not shutdown.requested:
        time.sleep(1)
        metrics.alive()
        if not reach(job.connection).topics.keys().isdisjoint(job.running.topic):
            return _inputs(job)
    return {}


def _ensure_outputs(job: Job, inputs: dict[str, TopicMetadata]) -> dict[str, Topic]:
    running, replicas = job.running, max(map(replicas_of, inputs.values()))
    every_message = TopicSpec(required={"cleanup.policy": "delete"})  # compaction would keep one a stream
    specs = {
        running.state_topic: STATE_TOPIC,
        running.alert_topic: replace(every_message, tuning={"retention.ms": str(_ALERTS_KEPT_MS)}),
        running.dead_letters: every_message,
    }
    if running.score_topic:
        specs[running.score_topic] = TopicSpec(max(len(topic.partitions) or 1 for topic in inputs.values()))
    topics = ensure_topics(
        job.connection, {name: replace(spec, replicas=replicas) for name, spec in specs.items()}
    )
    for name, topic in topics.items():
        if topic.message_bytes < LEAST_MESSAGE_BYTES:
            raise UserError(
                f"The topic {quoted(name)} takes messages of only {topic.message_bytes:,} bytes. "
                f"Raise its max.message.bytes, and any --kafka message.max.bytes, to at least {LEAST_MESSAGE_BYTES}."
            )
    for name in compacted_topics(job.connection, inputs):
        log.warning(
            "The topic %s is compacted, so Kafka may delete rows that the worker has yet to read or replay. "
            "Give it cleanup.policy=delete, or a min.compaction.lag.ms longer than the longest outage.",
            name,
        )
    return topics


def _new_outbox(job: Job, outputs: dict[str, Topic], shutdown: Shutdown) -> Outbox:
    batching = {"batch.size": min(topic.message_bytes for topic in outputs.values())}
    if job.running.score_topic:
        batching["linger.ms"] = 3
    if job.running.delivery == "exactly-once":
        return TransactionalOutbox(job.connection, shutdown, batching, job.running.group)
    return Outbox(job.connection, shutdown, batching)


def _announce(job: Job, model_file: ModelFile) -> None:
    running, model = job.running, model_file.model
    log.info(
        "Model %s reads %s and alerts on %s, in the group %s, %s.",
        *(model.id, ", ".join(running.topic), running.alert_topic, running.group, running.delivery),
    )
    silent, retire = timeouts(model, running.silent_after, running.retire_after)
    if running.shadow:
        log.info(
            "This is a trial. See its alerts with: stream-detector watch --brokers %s --alert-topic %s",
            job.connection.brokers,
            running.alert_topic,
        )
    if math.isfinite(least := silent.min()):
        most = silent[:-1].max()
        wait = f"{least:g} s" if least == most else f"{least:g} to {most:g} s, by its member,"
        log.info("A stream that sends nothing for %s is reported as silent.", wait)
    elif math.isfinite(retire) and running.silent_after is None:
        log.info("The history had no dates, so silent streams are reported only with --silent-after.")
    if math.isfinite(retire):
        log.info("One that sends nothing for %.3g days is retired.", retire / 86_400)
