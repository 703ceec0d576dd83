"""A worker of an earlier release is stopped in mid-stream, and this one takes over."""

import json
import subprocess
from pathlib import Path

import pytest

from stream_detector.kafka.tools.replay import as_messages
from tests.released.test_0_1_0 import PINNED, opened

RELEASE = "3937a25"  # 0.1.0


@pytest.fixture(scope="module")
def released(request):
    """The flags that make Python run the release. Its folder is cached, and with it its compiled code."""
    folder = request.config.cache.mkdir(f"release-{RELEASE}")
    if not (folder / "stream_detector").exists():
        command = ["git", "archive", RELEASE, "stream_detector"]
        archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=False)
        if archive.returncode:
            pytest.skip(f"this checkout lacks the commit {RELEASE}")
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    start = f"import sys; sys.path.insert(0, {str(folder)!r}); import stream_detector.kafka.claim"
    return "-c", f"{start}; from stream_detector.cli.main import main; main()"


@pytest.mark.parametrize(
    ("name", "ending"), [("distance", "stop"), ("risk", "close")], ids=["SIGTERM", "kill"]
)
def test_this_worker_goes_on_where_one_of_release_0_1_0_stopped(broker, plant_on, released, name, ending):
    model, batch, _, expected = opened(name)
    values, keys = as_messages(batch, model.schema)
    messages, cuts = list(zip(keys, values, strict=True)), (len(batch) // 4, len(batch) // 3)
    plant = plant_on(broker, model)
    plant.send(messages[: cuts[0]])
    old = plant.process(program=released)
    plant.catch_up()
    plant.send(messages[cuts[0] : cuts[1]])
    plant.catch_up()
    getattr(old, ending)()
    assert plant.alerts(state="firing")
    plant.send(messages[cuts[1] :])
    new = plant.thread()
    plant.catch_up()

    def pinned(alerts):
        return sorted(json.dumps([alert.get(key) for key in PINNED]) for alert in alerts)

    assert new.metric("restores_total", outcome="restored") == 2
    assert pinned(plant.alerts()) == pinned(expected)
