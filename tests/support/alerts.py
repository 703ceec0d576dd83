"""Alerts written by hand, the services that read them, and receivers on loopback."""

import email.policy
import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

from aiosmtpd.controller import Controller

from stream_detector.alerts.episodes import Episodes
from stream_detector.alerts.received import decode_alert
from tests.support.apache_kafka import free_ports
from tests.support.brokers import send, wait_for

HOSTILE = "=1+1<img src=x onerror=alert(1)>{{7*7}} @everyone"


def iso(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def firing(episode, at=None, **fields):
    """Of the stream `pump-EPISODE`, on a row of this moment."""
    sensors = [{"name": "vibration", "value": 4.8, "expected": 2.1, "share": 0.71}]
    return {
        "id": f"{episode}-firing", "episode": str(episode), "kind": "early_warning", "state": "firing",
        "stream": f"pump-{episode}", "time": iso(at or time.time()), "score": 0.9, "threshold": 0.6,
        "model": "m", "sensors": sensors, **fields,
    }  # fmt: skip


def escalated(episode, at=None, **fields):
    forecast = {"event_in": {"low": 540, "typical": 1500, "high": 3300}}
    cause = {"cause": {"name": "worn bearing", "probability": 0.91}}
    return firing(
        episode, at, **{"id": f"{episode}-worse", "severity": "critical", **forecast, **cause, **fields}
    )


def silent(episode, at=None):
    return firing(episode, at, kind="silent", score=None, sensors=[])


def resolved(episode, at=None, **fields):
    ending = {"id": f"{episode}-resolved", "state": "resolved", "reason": "recovered", "sensors": []}
    return firing(episode, at, **ending | fields)


def add(episodes, alert, published):
    data = json.dumps(alert).encode()
    return episodes.add_alert(decode_alert(data), data, published)


def episodes_of(*alerts, published=None):
    episodes = Episodes()
    for alert in alerts:
        add(episodes, alert, published or time.time())
    return episodes


def publish(broker, topic, alerts):
    send(broker, topic, ((alert["stream"], json.dumps(alert)) for alert in alerts))


def text_at(address):
    with urlopen(address, timeout=120) as answer:
        return answer.read().decode()


@contextmanager
def service(log, *arguments, ready=True):
    """A command in a process of its own, which is killed at the end. Gives the process, with `.metrics()`."""
    [port] = free_ports(1)
    command = [sys.executable, "-m", "stream_detector", *map(str, arguments), f"--metrics-port={port}"]

    def is_ready():
        assert process.poll() is None, log.read_text()
        with suppress(OSError):
            return text_at(f"http://127.0.0.1:{port}/readyz")

    with log.open("ab") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        process.port = port
        process.metrics = lambda: text_at(f"http://127.0.0.1:{port}/metrics")
        try:
            wait_for(lambda: not ready or is_ready(), why=log.read_text)
            yield process
        finally:
            process.kill()


class Webhook(ThreadingHTTPServer):
    """It keeps what it takes in `messages`. Set `status` to make it refuse."""

    SECRET = "s3cret-token"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Hook)
        self.messages, self.status, self.refused = [], 200, 0
        self.url = f"json://user:{self.SECRET}@127.0.0.1:{self.server_port}/{self.SECRET}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def titles(self):
        return [message["title"] for message in self.messages]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        message, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.status
        if status == 200:
            self.server.messages.append(message)
        else:
            self.server.refused += 1
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


class Mailbox:
    def __init__(self):
        [port] = free_ports(1)
        self.messages, self._server = [], Controller(self, "127.0.0.1", port, server_hostname="localhost")
        self.url = f"mailto://127.0.0.1:{port}?from=detector@example.com&to=shift@example.com"

    async def handle_DATA(self, _server, _session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    @property
    def titles(self):
        return [message["Subject"] for message in self.messages]

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()
