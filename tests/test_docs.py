"""The manual says what the product does."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from docs.generate import pages
from stream_detector.cli.main import COMMANDS
from stream_detector.cli.models.retrain import KEPT
from stream_detector.demo.plant import START
from stream_detector.engine.alerting.alerts import Alert
from stream_detector.engine.status import STATUS_NAMES
from stream_detector.settings.sources import all_groups, flag, keys
from tests.support.alerts import Webhook
from tests.support.brokers import wait_for

ROOT = Path(__file__).parents[1]
MANUAL = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def test_generated_pages_are_current():
    for name, text in pages().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_every_flag_in_a_command_exists():
    known = {flag(key) for group in all_groups() for key in keys(group).values()} | {"--config", "--help"}
    for page in MANUAL:
        for command in re.findall(
            rf"stream-detector (?:{'|'.join(COMMANDS)}) ((?:[^`|\n\\]|\\\n)*)", page.read_text()
        ):
            assert {name.replace("--no-", "--") for name in re.findall(r"--[a-z-]+", command)} <= known, (
                command
            )


def test_the_alert_page_has_a_valid_example_and_every_status():
    assert Alert.model_validate_json(blocks("docs/alerts.md", "json")[0]).kind == "early_warning"
    text = (ROOT / "docs/alerts.md").read_text()
    assert [name for name in STATUS_NAMES if f"`{name}`" not in text] == []


def is_of_a_live_pump(notification):
    """And not of an episode that was still open at the end of the replayed file."""
    text = f"{notification['title']} {notification['message']}"
    return "early warning" in text and "pump-" in text and f"{START:%Y-%m}" not in text


@pytest.mark.timeout(900)
def test_the_tutorial_goes_from_a_csv_to_a_notification_a_verdict_and_a_retraining(broker, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {"PATH": path, "BROKERS": broker.brokers, "STREAM_DETECTOR_METRICS_PORT": "0"}
    place = {"cwd": tmp_path, "env": {**os.environ, **variables}}

    @contextmanager
    def terminal(command, name):
        with (tmp_path / name).open("w") as output:
            process = subprocess.Popen(
                ["bash", "-c", f"exec env {command}"], stdout=output, stderr=output, **place
            )
        try:
            yield tmp_path / name
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 0
        finally:
            process.kill()

    *steps, worker, watch, notify, simulate, mark, retrain = blocks("docs/tutorial.md", "sh")
    for step in steps:
        subprocess.run(["bash", "-ec", step], check=True, **place)
    last = Alert.model_validate_json((tmp_path / "alerts.jsonl").read_text().splitlines()[-1])
    with terminal(worker, "worker.txt") as log:
        wait_for(lambda: "Scoring sensors" in log.read_text(), why=log.read_text)
        with terminal(watch, "watch.txt") as screen:
            wait_for(
                lambda: re.search(rf"{last.time} .*{last.stream}", screen.read_text()), why=screen.read_text
            )
        with Webhook() as hook:
            place["env"]["RECEIVER"] = hook.url
            faster = simulate.replace("--speed 600 ", "--speed 6000 ")
            with terminal(notify, "notify.txt") as notifying, terminal(faster, "simulate.txt"):
                wait_for(lambda: any(map(is_of_a_live_pump, hook.messages)), why=notifying.read_text)
        subprocess.run(["bash", "-ec", f"EPISODE={last.episode}; {mark}"], check=True, **place)
        done = subprocess.run(["bash", "-ec", retrain], capture_output=True, text=True, check=False, **place)
        assert "marked real: 1" in done.stdout, done.stderr
        assert done.returncode in (0, KEPT), done.stderr  # which, depends on a handful of events
        if not done.returncode:
            wait_for(lambda: " replaces " in log.read_text(), why=log.read_text)

    (example,) = blocks("docs/python.md", "python")
    assert "pump-" in subprocess.check_output([sys.executable, "-c", example], text=True, **place)


def test_the_readmes_commands_are_the_tutorials():
    readme, tutorial = (
        "".join(blocks(page, "sh")).splitlines() for page in ("README.md", "docs/tutorial.md")
    )
    assert readme
    assert set(readme) <= set(tutorial)
