import re
import signal
import subprocess
import sys
from urllib.request import urlopen

import pytest

from stream_detector.demo.model import SHIPPED, train_afresh
from stream_detector.demo.plant import DEMO_SEED, history
from stream_detector.demo.show import DAYS
from stream_detector.model.model import Model
from stream_detector_training.evaluation import findings
from stream_detector_training.measures.wording import duration, percent
from tests.support.alerts import text_at
from tests.support.backtests import SERVING_ONLY, evaluated
from tests.support.brokers import wait_for


@pytest.fixture(scope="module")
def backtest():
    return evaluated(Model.load(SHIPPED), history(DAYS, DEMO_SEED))[0]


def test_shipped_model_has_not_seen_the_demos_run_and_beats_chance_on_it(backtest):
    assert "trained_on" not in backtest.test.left_out
    assert backtest.beats_chance
    assert SHIPPED.stat().st_size < 400_000


def test_demo_needs_no_extra_and_ends_with_the_figures_of_evaluate(backtest):
    done = subprocess.run(
        [*SERVING_ONLY, "demo", "--seconds", "1"], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    ticker, table = done.stdout.split("Lead time")
    assert [ticker.count(f"{state:8}  early warning") for state in ("FIRING", "CRITICAL")] == [
        record.alerts for record in backtest.severities
    ]
    assert ticker.count("FAILED") == len(backtest.outcome.warned)
    assert findings.verdict(backtest).headline.replace("event", "failure") in table
    assert f"on for {percent(backtest.outcome.alerting_share)} of" in table
    events = sorted(backtest.each_event(), key=lambda event: (event.time, event.stream))
    assert re.findall(r"(pump-\d) .*? (missed|[\d.]+ (?:min|h|s))\b", table) == [
        (event.stream, "missed" if event.lead is None else duration(event.lead, "date")) for event in events
    ]


def test_keep_running_serves_metrics_until_ctrl_c():
    command = [*SERVING_ONLY, "demo", "--seconds", "0.1", "--keep-running", "--metrics-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        try:
            address = next(line.split()[1] for line in demo.stdout if "curl" in line)
            with urlopen(address) as metrics:
                assert b"stream_detector_alerts_total" in metrics.read()
            demo.send_signal(signal.SIGINT)
            assert (demo.communicate()[1], demo.returncode) == ("", 0)
        finally:
            demo.kill()


def test_keep_running_serves_the_console_with_the_plants_episodes():
    options = ["--seconds", "0.1", "--keep-running", "--metrics-port", "0"]
    command = [sys.executable, "-m", "stream_detector", "demo", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        try:
            address = next(line.split()[-1] for line in demo.stdout if "the console, at" in line)
            [episode, *_] = wait_for(lambda: re.findall(r'href="/episodes/(\w+)', text_at(address)))
            assert 'alt="Score' in text_at(f"{address}/charts/{episode}")
            demo.send_signal(signal.SIGINT)
            assert (demo.communicate()[1], demo.returncode) == ("", 0)
        finally:
            demo.kill()


def test_training_afresh_gives_a_model_that_reads_what_the_shipped_one_does(monkeypatch):
    monkeypatch.setattr("stream_detector.demo.model.TRAINING_DAYS", 2)
    fresh, shipped = train_afresh(), Model.load(SHIPPED)
    assert (fresh.schema, fresh.manifest.horizon) == (shipped.schema, shipped.manifest.horizon)
    assert fresh.id != shipped.id


def test_save_model_writes_the_shipped_model(cli, tmp_path):
    cli("demo", "--save-model", tmp_path / "plant.model")
    assert (tmp_path / "plant.model").read_bytes() == SHIPPED.read_bytes()
