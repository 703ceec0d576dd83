"""Cost is counted in lines of Python run, which unlike time does not depend on the machine's load."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stream_detector.metrics.server import serving
from stream_detector.metrics.streams import LatestScores
from stream_detector.settings.metrics import Monitoring
from tests.support.metrics import FIRST, Bench, get, samples_in, silent
from tests.support.models import make_batch, make_model, normal_rows


def lines_run(function, *arguments):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(before)
    return count


def row_each(streams, second=0):
    names = [f"m{i}" for i in range(streams)]
    return make_batch(normal_rows(streams, seed=second), np.full(streams, second), names)


@pytest.fixture(scope="module")
def benches():
    """1,000 and 100,000 streams, each with a score and an open episode."""
    model = make_model()
    benches = {streams: Bench(model) for streams in (1_000, 100_000)}
    for streams, bench in benches.items():
        bench.feed(row_each(streams))
        bench.metrics.alerts(FIRST, [silent(f"m{i}") for i in range(streams)])
    return benches


def test_a_scrape_of_100_000_streams_is_no_larger_and_no_more_python_than_one_of_1_000(benches):
    few, many = benches.values()
    assert len(samples_in(many.text())) == len(samples_in(few.text())) < 500
    assert lines_run(many.text) < 1.1 * lines_run(few.text)
    assert sum(many.read("streams", "state").values()) == 100_000
    assert many.read("open_episodes", "kind")["silent"] == 100_000
    assert many.read("unlisted_alerts", "kind")["silent"] == 99_900


def test_a_batch_runs_no_python_for_each_row(benches):
    bench = benches[100_000]
    bench.now += 1  # so that drift is sampled
    assert lines_run(bench.metrics.rows, FIRST, bench.engines[FIRST].process(row_each(100_000, 1))) < 200


def test_scoring_and_health_checks_go_on_during_a_scrape(benches, monkeypatch):
    bench, began, scored = benches[100_000], threading.Event(), threading.Event()
    highest = LatestScores.highest

    def paused(self, count):
        began.set()
        assert scored.wait(120)
        return highest(self, count)

    monkeypatch.setattr(LatestScores, "highest", paused)
    with serving(bench.metrics, Monitoring(metrics_port=0)) as port, ThreadPoolExecutor() as pool:
        scrape = pool.submit(get, port, "/metrics")
        assert began.wait(120)
        bench.feed(row_each(100_000, 2))
        bench.metrics.alerts(FIRST, [silent("m0")])
        assert get(port, "/healthz")[0] == 200
        scored.set()
        assert scrape.result()[0] == 200


def test_a_scrape_asks_nothing_of_an_engine_since_it_may_be_halfway_through_a_change():
    bench = Bench(make_model())
    bench.feed(row_each(5))
    before = bench.read("stream_score", "stream"), bench.read("streams", "state")
    for engine in bench.engines.values():
        vars(engine).clear()
    assert (bench.read("stream_score", "stream"), bench.read("streams", "state")) == before
    assert len(before[0]) == sum(before[1].values()) == 5


def test_scrapes_are_whole_while_streams_and_models_come_and_go():
    models = make_model(), make_model(seed=1)
    bench, done = Bench(models[0], max_streams=50), threading.Event()

    def scrape():
        while not done.is_set():
            assert len(bench.read("stream_score", "stream")) <= 50

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor() as pool:
        scraping = pool.submit(scrape)
        try:
            for step in range(150):
                bench.feed(make_batch(normal_rows(40), np.zeros(40), [f"{step}-{i}" for i in range(40)]))
                bench.metrics.alerts(FIRST, [silent(str(step))])
                if step % 5 == 0:
                    bench.swap(models[step % 2])
        finally:
            done.set()
            sys.setswitchinterval(interval)
        scraping.result()
