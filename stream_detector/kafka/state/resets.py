"""Requests to reset or retire a stream. They go through the catalogue, which every worker follows."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Literal, NamedTuple

import msgspec

from stream_detector.errors import UserError, listed, quoted
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.clients import REACH_SECONDS, BrokerTimeout, reach
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.client.topics import DEFAULT_MESSAGE_BYTES, Topic
from stream_detector.kafka.output.outbox import Undelivered
from stream_detector.kafka.state.catalogue import Catalogue
from stream_detector.kafka.state.store import Store
from stream_detector.settings.kafka import Connection, Membership

CONFIRM_SECONDS = 10.0

_Ends = dict[str, dict[int, int]]
"""By topic and partition, the end at the time of the request."""

_DECODER = msgspec.json.Decoder(_Ends | tuple[Literal["retire"], _Ends])


class Reset(NamedTuple):
    stream: str
    entry: int  # its offset in the catalogue
    due: int  # the rows before this input offset were sent before the request, so they come first
    retire: bool


def pending_resets(catalogue: Catalogue, partition: Partition, since: int) -> Iterator[Reset]:
    """The requests from the catalogue offset `since` on, oldest first."""
    if catalogue.last["reset"] < since:
        return
    for stream, entry in catalogue["reset"].items():
        if entry.offset >= since:
            try:
                request = _DECODER.decode(entry.value)
            except msgspec.DecodeError:
                continue
            ends = request if isinstance(request, dict) else request[1]
            due = ends.get(partition.topic, {}).get(partition.partition, 0)
            yield Reset(stream, entry.offset, due, retire=ends is not request)


def request_resets(
    connection: Connection, membership: Membership, streams: Sequence[str], *, retire: bool = False
) -> list[str]:
    """Ask the group's workers to reset these streams. Returns those that no worker has confirmed yet."""
    topics = reach(connection).topics
    if membership.state_topic not in topics:
        groups = [name.removesuffix(".state") for name in topics if name.endswith(".state")]
        known = f" Groups here: {listed(groups)}." if groups else ""
        raise UserError(f"No worker has run in the group {quoted(membership.group)}. Check --group.{known}")
    topic = Topic(len(topics[membership.state_topic].partitions), DEFAULT_MESSAGE_BYTES, needs_keys=True)
    shutdown = Shutdown()
    shutdown.request()  # a command gives up in an outage, where a worker waits
    with closing(Store(connection, membership, topic, shutdown)) as store:
        try:
            _request(store, streams, retire)
        except BrokerTimeout, Undelivered:
            raise UserError("Kafka did not confirm the request. Try again.") from None
        return _unconfirmed(store.catalogue, streams)


def _request(store: Store, streams: Sequence[str], retire: bool) -> None:
    if not store.catalogue.load(REACH_SECONDS):
        raise BrokerTimeout
    ends: _Ends = {}
    for owner in store.owners():
        ends.setdefault(owner.topic, {})[owner.partition] = store.reader.watermarks(owner)[1]
    for stream in streams:
        store.write_entry(f"reset/{stream}", msgspec.json.encode(("retire", ends) if retire else ends))
    store.outbox.flush()


def _unconfirmed(catalogue: Catalogue, streams: Sequence[str]) -> list[str]:
    since, deadline = catalogue.end, time.monotonic() + CONFIRM_SECONDS
    waiting, done = list(streams), catalogue["reset-done"]
    while waiting and time.monotonic() < deadline:
        catalogue.follow(0.05)
        waiting = [stream for stream in waiting if stream not in done or done[stream].offset < since]
    return waiting
