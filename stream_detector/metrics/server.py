"""Serves /metrics, /healthz and /readyz from threads beside the poll loop."""

import errno
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple, Protocol

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from stream_detector.errors import UserError, quoted
from stream_detector.metrics.families import gauge
from stream_detector.settings.metrics import Monitoring

log = logging.getLogger(__name__)


class Health(NamedTuple):
    live: bool  # the poll loop is turning
    ready: bool  # and the worker is in its group, with its state restored


def health_families(health: Health) -> Iterator[Metric]:
    yield gauge("live", "1 while the poll loop is turning.", health.live)
    yield gauge("ready", "1 while the worker is in its group with its state restored.", health.ready)


class Source(Protocol):
    """One worker, or several as one."""

    registry: CollectorRegistry

    def health(self) -> Health: ...


class Shadowed:
    """A trial's metrics under names of their own, so that no rule or dashboard takes them for the live worker's."""

    def __init__(self, source: Source) -> None:
        self._source, self.health = source, source.health
        self.registry = CollectorRegistry()
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        for family in self._source.registry.collect():
            renamed = Metric(f"shadow_{family.name}", family.documentation, family.type)
            renamed.samples = [sample._replace(name=f"shadow_{sample.name}") for sample in family.samples]
            yield renamed


class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, source: Source, host: str, port: int) -> None:
        self.source = source
        self.scraping = threading.Lock()  # however many ask, scoring shares the interpreter with one scrape
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    @contextmanager
    def running(self) -> Iterator[int]:
        """Serve in the background, and give the port."""
        with self:
            threading.Thread(target=self.serve_forever, args=(0.1,), name="metrics", daemon=True).start()
            try:
                yield self.server_address[1]
            finally:
                self.shutdown()

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("A request for metrics failed.", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        path, source = self.path.partition("?")[0], self.server.source
        if path == "/metrics":
            with self.server.scraping:
                body = generate_latest(source.registry)
            self._answer(HTTPStatus.OK, body, CONTENT_TYPE_PLAIN_0_0_4)
        elif path in ("/healthz", "/readyz"):
            live, ready = source.health()
            state = b"ready\n" if ready else b"not ready\n" if live else b"stalled\n"
            passes = ready if path == "/readyz" else live
            self._answer(HTTPStatus.OK if passes else HTTPStatus.SERVICE_UNAVAILABLE, state)
        else:
            self._answer(HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz.\n")

    def _answer(self, status: HTTPStatus, body: bytes, content_type: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Probes would fill the log."""


@contextmanager
def serving(source: Source, settings: Monitoring, *, shadow: bool = False) -> Iterator[int]:
    """Serve where the settings say, and give the port. A `shadow` may have been given the live worker's."""
    any_port = shadow or "metrics_port" not in settings.model_fields_set
    with _bound(Shadowed(source) if shadow else source, settings, any_port).running() as port:
        host = settings.metrics_host
        log.info("Metrics are at http://%s:%d/metrics", f"[{host}]" if ":" in host else host, port)
        yield port


def _bound(source: Source, settings: Monitoring, any_port: bool) -> Server:
    host, port = settings.metrics_host, settings.metrics_port
    try:
        return Server(source, host, port)
    except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded
        if getattr(error, "errno", None) == errno.EADDRINUSE and any_port:
            log.warning("Port %d is in use, perhaps by another worker. Choose one with --metrics-port.", port)
            return Server(source, host, 0)
        reason = getattr(error, "strerror", error)
        raise UserError(
            f"Cannot serve metrics on {quoted(host)}, port {port}: {reason}. "
            "Change --metrics-host or --metrics-port."
        ) from None
