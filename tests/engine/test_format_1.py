"""Files that release 0.1 wrote. Every later release must open them, so they are never written again."""

from pathlib import Path

from stream_detector.engine.engine import Engine
from stream_detector.model.model import Model
from tests.support.models import make_batch, normal_rows

KEPT = Path(__file__).parent / "format_1"


def test_a_model_and_a_snapshot_of_format_1_go_on_where_they_stopped():
    """The snapshot follows 100 rows of the stream "a", in an episode that began with a step in s2."""
    model = Model.load(KEPT / "small.model")
    engine = Engine.restore(model, (KEPT / "small.snapshot").read_bytes())
    results = engine.process(make_batch(normal_rows(200), range(100, 300)))
    assert set(results.frame()["status"]) == {"scored"}
    assert [(alert.model, alert.episode, alert.reason) for alert in results.alerts] == [
        ("aad3f3b5", "7c1127a90037351f", "recovered")
    ]
