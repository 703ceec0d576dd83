from contextlib import ExitStack

import pytest

from stream_detector.kafka.output.publisher import Publisher
from stream_detector.kafka.worker import periodic
from stream_detector.kafka.worker.member import Member
from tests.support.workers import Plant


@pytest.fixture
def plant_on(tmp_path):
    """Makes a plant on a broker. Ask for the broker's fixture first, so that it outlasts the workers."""
    with ExitStack() as stack:
        yield lambda broker, *model, **options: stack.enter_context(
            Plant(broker, tmp_path, *model, **options)
        )


@pytest.fixture
def plant(broker, plant_on):
    return plant_on(broker)


@pytest.fixture(autouse=True)
def _quick_rounds(monkeypatch):
    """Workers in this process commit ten times a second, which only shortens the waits."""
    monkeypatch.setattr(periodic, "_ROUND_SECONDS", 0.1)


@pytest.fixture
def crash(monkeypatch):
    """Ends a worker of this process without the commit and snapshots of a clean stop."""

    def end(worker):
        with monkeypatch.context() as patch:
            patch.setattr(Member, "hand_over", lambda *_: None)
            worker.stop()

    return end


@pytest.fixture
def crash_before_publishing(monkeypatch):
    """Runs an action that makes the worker commit alerts, and ends the worker before it publishes them."""

    def dying(_, partition, alerts):
        if alerts:
            raise SystemExit

    def end(worker, action):
        with monkeypatch.context() as patch:
            patch.setattr(Publisher, "alerts", dying)
            action()
            assert isinstance(worker.outcome.exception(60), SystemExit)
        worker.check = lambda: None

    return end
