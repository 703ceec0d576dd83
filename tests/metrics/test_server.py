import os
import signal
import socket
from contextlib import contextmanager
from multiprocessing import get_context

import pytest

from stream_detector.errors import UserError
from stream_detector.metrics import combined as combined_module
from stream_detector.metrics.combined import CombinedMetrics, serving_to_supervisor
from stream_detector.metrics.metrics import Metrics
from stream_detector.metrics.server import serving
from stream_detector.settings.metrics import Monitoring
from tests.support.brokers import wait_for
from tests.support.metrics import Bench, get, values_in
from tests.support.models import make_model
from tests.support.stub_worker import work

ANY_PORT = Monitoring(metrics_port=0)


def health(port):
    return get(port, "/healthz")[0], get(port, "/readyz")[0]


def test_liveness_follows_the_poll_loop_and_readiness_needs_both():
    bench = Bench(make_model(), stalled_after="30s")
    with serving(bench.metrics, ANY_PORT) as port:
        assert health(port) == (200, 503)
        bench.metrics.ready(True)
        bench.now += 30
        assert health(port) == (200, 200)
        bench.now += 1
        assert health(port) == (503, 503)
        assert values_in(get(port, "/metrics")[1], "live") == 0
        bench.metrics.alive()
        assert health(port) == (200, 200)
        assert get(port, "/")[0] == 404
    assert health(port) == (None, None)


def test_it_listens_on_loopback_unless_asked(caplog):
    with caplog.at_level("INFO"), serving(Metrics(ANY_PORT), ANY_PORT) as port:
        assert f"http://127.0.0.1:{port}/metrics" in caplog.text


def test_clients_that_say_nothing_or_nonsense_do_not_block_the_rest(capfd):
    with serving(Metrics(ANY_PORT), ANY_PORT) as port, socket.create_connection(("127.0.0.1", port)):
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(b"\xff\x00 not HTTP\r\n\r\n")
        assert get(port, "/metrics?x=1")[0] == 200
    assert capfd.readouterr().err == ""


def test_a_port_in_use_is_an_error_only_when_it_was_asked_for(caplog):
    with serving(Metrics(ANY_PORT), ANY_PORT) as taken:
        asked = Monitoring(metrics_port=taken)
        with pytest.raises(UserError, match=rf"port {taken}.*--metrics-port"), serving(Metrics(asked), asked):
            pass
        by_default = Monitoring.model_construct(set(), metrics_port=taken)
        with serving(Metrics(by_default), by_default) as port:
            assert port != taken
            assert get(port, "/healthz")[0] == 200
    assert f"Port {taken} is in use" in caplog.text


@contextmanager
def worker(combined, index, tombstones):
    process = get_context("spawn").Process(target=work, args=(combined.port_for(index), tombstones))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def test_several_workers_are_served_as_one_through_a_workers_start_pause_and_death(monkeypatch):
    combined = CombinedMetrics(2)
    with serving(combined, ANY_PORT) as port, worker(combined, 0, 3):
        assert health(port) == (200, 503)
        with worker(combined, 1, 4) as second:
            wait_for(lambda: health(port) == (200, 200))
            text = get(port, "/metrics")[1]
            assert values_in(text, "tombstones_total", "worker") == {"0": 3, "1": 4}
            assert text.count("# TYPE stream_detector_latency_seconds histogram") == 1
            assert values_in(text, "latency_seconds_count", "worker") == {"0": 1, "1": 1}

            os.kill(second.pid, signal.SIGSTOP)
            with monkeypatch.context() as patch:
                patch.setattr(combined_module, "_PATIENCE", 0.5)
                assert get(port, "/healthz")[0] == 503
                wait_for(lambda: values_in(get(port, "/metrics")[1], "live", "worker") == {"0": 1, "1": 0})
        wait_for(lambda: health(port) == (200, 503))
        with worker(combined, 1, 1):
            wait_for(lambda: health(port) == (200, 200))
            assert values_in(get(port, "/metrics")[1], "tombstones_total", "worker") == {"0": 3, "1": 1}


def test_one_stalled_worker_fails_the_supervisors_liveness():
    combined, bench = CombinedMetrics(1), Bench(make_model())
    with serving(combined, ANY_PORT) as port, serving_to_supervisor(bench.metrics, combined.port_for(0)):
        assert health(port) == (200, 503)
        bench.now += 121
        assert health(port) == (503, 503)
