import re
from contextlib import closing

import numpy as np
import pytest

from stream_detector.errors import UserError
from stream_detector.inputs.batch import Partition
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.kafka.client.topics import Topic, TopicSpec, ensure_topics
from stream_detector.kafka.state.store import STATE_TOPIC, Store
from stream_detector.settings.kafka import Connection, Membership
from tests.support.brokers import read, unique

OWNER, NEIGHBOUR = Partition("in", 1), Partition("in", 11)


@pytest.fixture(params=[1, 5], ids="{} partitions".format)
def new_store(broker, request):
    membership = Membership(group=unique("store"))
    broker.create_topic(membership.state_topic, request.param)

    def new():
        store = Store(
            Connection(brokers=broker.brokers), membership, Topic(request.param, 1_000_000, True), Shutdown()
        )
        assert store.catalogue.load(60)
        return closing(store)

    return new


def test_blob_of_several_chunks_comes_back_whole_and_a_cut_one_is_refused(new_store):
    data = np.random.default_rng(0).bytes(2_000_000)
    with new_store() as store:
        store.save(NEIGHBOUR, b"before")
        blob = store.save(OWNER, data)
        assert blob.chunks == 3
        assert store.load(blob) == data
        with pytest.raises(UserError, match="no longer holds"):
            store.load(type(blob)(blob.id, blob.partition, blob.chunks, blob.offset + 1))


def test_cleaning_up_deletes_a_dead_writers_blobs_but_not_a_successors_or_a_neighbours(broker, new_store):
    with new_store() as dead:
        orphan, neighbours = dead.save(OWNER, b"orphan"), dead.save(NEIGHBOUR, b"neighbour")
    with new_store() as owner, new_store() as successor:
        kept, later = owner.save(OWNER, b"kept"), successor.save(OWNER, b"later")
        owner.delete_others(OWNER, keep=[kept])
        owner.outbox.flush()
    latest = {message.key(): message.value() for message in read(broker, owner.catalogue.topic)}
    found = [latest[blob.key(0)] for blob in (orphan, neighbours, kept, later)]
    assert found == [None, b"neighbour", b"kept", b"later"]


def test_state_topic_is_created_compacted_and_wrong_settings_are_named(apache):
    connection, made, wrong = Connection(brokers=apache.brokers), unique("made"), unique("wrong")
    for _ in range(2):  # the second time checks it
        assert ensure_topics(connection, {made: STATE_TOPIC})[made].partitions == STATE_TOPIC.partitions
    apache.create_topic(wrong)
    with pytest.raises(UserError, match=f"--alter --topic {wrong} --add-config cleanup.policy=compact"):
        ensure_topics(connection, {wrong: STATE_TOPIC})


def test_topic_that_cannot_be_created_is_named_with_the_command(apache):
    name = unique("clash")
    apache.create_topic(f"{name}_state")  # Kafka takes it for the same name
    with pytest.raises(
        UserError, match=rf"collides.*--create --topic {name}\.state .*cleanup\.policy=compact"
    ):
        ensure_topics(Connection(brokers=apache.brokers), {f"{name}.state": STATE_TOPIC})


def test_settings_that_a_broker_refuses_are_left_out_one_by_one_and_named(apache, caplog):
    name, tuning = unique("tuned"), {"segment.bytes": "1", "max.message.bytes": "50000", "no.such": "1"}
    spec = TopicSpec(required=STATE_TOPIC.required, tuning=tuning, replicas=3)
    assert ensure_topics(Connection(brokers=apache.brokers), {name: spec}) == {name: Topic(1, 50_000, True)}
    assert re.findall(r"lacks ([a-z.]+)=", caplog.text) == ["segment.bytes", "no.such", "replication.factor"]
    assert "has 1 replica and the input has 3" in caplog.text
