"""The demo from start to end: the plant's readings go in at one topic, and alerts come out at another."""

import logging
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import datetime, timedelta
from itertools import islice
from typing import Final

import polars as pl
from rich.console import Console
from rich.text import Text

from stream_detector.alerts.feed import Feed
from stream_detector.alerts.received import decode_alert
from stream_detector.alerts.watch import describe
from stream_detector.demo.feed import feed, until_ctrl_c
from stream_detector.demo.plant import DEMO_SEED, PUMPS, plant_days
from stream_detector.demo.pump import SENSORS
from stream_detector.demo.rig import ALERT_TOPIC, SENSOR_TOPIC, Rig, running_rig
from stream_detector.demo.tally import clock, closing_table, tally, time_of
from stream_detector.engine.alerting.alerts import Alert
from stream_detector.engine.detector import Detector
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.metrics.metrics import Metrics
from stream_detector.metrics.server import serving
from stream_detector.model.model import Bundle
from stream_detector.settings.alerts import Serving
from stream_detector.settings.demo import Demo
from stream_detector.settings.kafka import Membership
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.metrics import Monitoring

DAYS: Final = 2

_LATER_SPEED = 120  # an episode then stays open for about 20 s, so that a person can see it in the console


class Ticker:
    """Prints alerts as they arrive, and among them the failures, which only the plant knows of."""

    def __init__(self, console: Console, rig: Rig, shutdown: Shutdown) -> None:
        self._console, self._rig, self._shutdown = console, rig, shutdown
        self._failures: list[tuple[datetime, str, str]] = []
        self._shown: set[str] = set()

    def follow(self, days: Iterable[pl.DataFrame], speed: float) -> None:
        with self._console.status("") as status:
            for rows in feed(self._rig.connection, SENSOR_TOPIC, days, speed, self._shutdown):
                self._failures += rows.drop_nulls("cause").select("time", "pump", "cause").rows()
                self.show(self._rig.new_alerts())
                # Alerts get a second to come first.
                self.show_failures(rows["time"][-1] - timedelta(seconds=speed))
                status.update(f"Plant time: {clock(rows['time'][-1])}")

    def show(self, alerts: list[Alert]) -> None:
        for alert in sorted(alerts, key=time_of):
            if alert.id not in self._shown:
                self._shown.add(alert.id)
                self.show_failures(time_of(alert))
                if alert.reason != "skipped":  # the pump has stopped, as the line before says
                    self._console.print(describe(decode_alert(_brief(alert).model_dump_json())))

    def show_failures(self, until: datetime) -> None:
        while self._failures and self._failures[0][0] <= until:
            time, pump, cause = self._failures.pop(0)
            stopped = f"  {'FAILED':25}", "bold red"
            self._console.print(Text.assemble((clock(time), "dim"), stopped, (pump, "bold"), f"  {cause}"))


def _brief(alert: Alert) -> Alert:
    """Cut down to fit a line of 80 characters."""
    if alert.escalated and alert.event_in:  # the warning has named the sensor
        return alert.model_copy(
            update={"time": clock(time_of(alert)), "score": None, "cause": None, "sensors": []}
        )
    sensors = [
        sensor.model_copy(
            update={key: float(f"{number:.3g}") for key, number in sensor if isinstance(number, float)}
        )
        for sensor in alert.sensors[:1]
    ]
    return alert.model_copy(
        update={
            "time": clock(time_of(alert)),
            "score": None,
            "expected_by": None,
            "event_in": None,
            "cause": None,
            "sensors": sensors,
        }
    )


def run_demo(model: Bundle, demo: Demo, monitoring: Monitoring) -> None:
    logging.getLogger("stream_detector").setLevel(logging.WARNING)
    console, metrics, days = Console(highlight=False), Metrics(monitoring), plant_days(DEMO_SEED)
    console.print(
        f"{PUMPS} simulated pumps send {len(SENSORS)} readings a minute each to an embedded Kafka broker.\n"
        f"The worker scores {DAYS} days that the model has not seen, and is told of no failure.\n"
    )
    with ExitStack() as stack:
        port = stack.enter_context(serving(metrics, monitoring)) if demo.keep_running else None
        with console.status("Starting the worker. The first start compiles it, which takes a while."):
            shown = list(islice(days, DAYS))
            Detector(model).process(shown[0])  # or the first alert would wait for its code, and come late
            rig = stack.enter_context(running_rig(model, metrics))
        shutdown = until_ctrl_c()
        ticker = Ticker(console, rig, shutdown)
        ticker.follow(shown, DAYS * 86_400 / demo.seconds)
        if shutdown.requested:
            return
        rows = pl.concat(shown)
        alerts = rig.all_alerts(len(rows))
        ticker.show(alerts)
        ticker.show_failures(rows["time"][-1])
        console.print(closing_table(tally(rows, alerts, model.horizon)))
        if not demo.keep_running:
            console.print("\nNext, on your own history: stream-detector train --help")
            return
        brokers, address = rig.connection.brokers, _serve_console(stack, rig)
        lines = ["pip install '.[console]', and the demo serves the console too"]
        if address:
            lines = [
                f"the console, at {address}",
                f"stream-detector notify --brokers {brokers} --console-url {address} --to json://HOST:PORT/PATH",
            ]
        lines += [
            f"stream-detector watch --brokers {brokers}",
            f"curl http://{monitoring.metrics_host}:{port}/metrics",
        ]
        opening = f"\nThe plant goes on until Ctrl-C, with the topics {SENSOR_TOPIC} and {ALERT_TOPIC}. Try:"
        console.print(opening, *lines, sep="\n  ", end="\n\n", markup=False, soft_wrap=True)
        ticker.follow(days, _LATER_SPEED)


def _serve_console(stack: ExitStack, rig: Rig) -> str | None:
    """Serve it until the stack is closed. Returns its address, or None without the console extra."""
    try:
        from stream_detector.console.server import running_console
    except ModuleNotFoundError:
        return None
    alerts = Feed(rig.connection, ALERT_TOPIC)
    return stack.enter_context(running_console(alerts, Serving(port=0), Membership().group, MessageFormat()))
