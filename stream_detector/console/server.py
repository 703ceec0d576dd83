"""Runs the console on threads of its own."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from stream_detector.alerts.background import in_background
from stream_detector.alerts.feed import Feed
from stream_detector.console.guard import Guard
from stream_detector.console.pages import Pages
from stream_detector.console.plots import Plots
from stream_detector.console.workers import Workers
from stream_detector.errors import UserError, quoted
from stream_detector.settings.alerts import Serving
from stream_detector.settings.messages import MessageFormat


@contextmanager
def running_console(feed: Feed, options: Serving, group: str, messages: MessageFormat) -> Iterator[str]:
    """Gives the console's address. `group` is the workers', for alerts that do not name it."""
    workers = Workers(feed, group)
    plots = Plots(feed, workers, messages)
    config = uvicorn.Config(
        Guard(Pages(feed, workers, plots).app(), options),
        proxy_headers=False,  # the guard must see the real peer
        lifespan="off", ws="none", log_config=None, access_log=False, server_header=False,
        timeout_graceful_shutdown=5,
    )  # fmt: skip
    server = uvicorn.Server(config)
    with (
        _listening(options) as listener,
        feed.running(),
        in_background(workers.watch),
        in_background(plots.warm_up),
    ):
        thread = threading.Thread(target=server.run, args=([listener],), name="console", daemon=True)
        thread.start()
        host = f"[{options.host}]" if ":" in options.host else options.host
        try:
            yield f"http://{host}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def _listening(options: Serving) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        return socket.create_server((options.host, options.port), family=family)
    except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded
        raise UserError(
            f"Cannot serve the console on {quoted(options.host)}, port {options.port} "
            f"({getattr(error, 'strerror', error)}). Change --host or --port."
        ) from None
