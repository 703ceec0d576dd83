"""Runs a worker as a process of its own, or several under a supervisor."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from stream_detector.errors import UserError
from stream_detector.kafka.pulse import GRACE_SECONDS
from stream_detector.kafka.start import Job, new_pulse, work
from stream_detector.metrics.metrics import Metrics
from stream_detector.metrics.server import serving
from stream_detector.metrics.team import Seat, Team, seated
from stream_detector.settings.metrics import Monitoring

log = logging.getLogger(__name__)

_RESTART_SECONDS = 5.0
"""A worker is started no more often than this."""


def run_alone(job: Job, monitoring: Monitoring) -> None:
    metrics = Metrics(monitoring)
    with serving(metrics, monitoring):
        _work_until_signalled(job, metrics)


def supervise(job: Job, monitoring: Monitoring) -> None:
    """Start the workers, and start again any that dies. An error of the user's stops them all."""
    context, team, stopping = (
        multiprocessing.get_context("spawn"),
        Team(job.running.workers),
        threading.Event(),
    )
    refusals, refuse = context.Pipe(duplex=False)
    processes: dict[int, BaseProcess] = {}
    started = dict.fromkeys(range(job.running.workers), -_RESTART_SECONDS)
    _on_stop_signal(stopping.set)
    try:
        with serving(team, monitoring):
            while not stopping.is_set():
                for number, process in list(processes.items()):
                    if not process.is_alive():
                        if refusals.poll():
                            raise UserError(refusals.recv())
                        log.warning(
                            "Worker %d exited with code %s and is started again.", number, process.exitcode
                        )
                        del processes[number]
                for number in started.keys() - processes.keys():
                    if time.monotonic() > started[number] + _RESTART_SECONDS:
                        arguments = (
                            job,
                            monitoring,
                            number,
                            team.seat(number),
                            refuse,
                            logging.root.handlers[0].formatter,
                        )
                        processes[number] = context.Process(target=_supervised, args=arguments)
                        processes[number].start()
                        log.info("Worker %d is process %s.", number, processes[number].pid)
                        started[number] = time.monotonic()
                wait([process.sentinel for process in processes.values()], timeout=0.2)
    finally:
        _stop_all(list(processes.values()))


def _stop_all(processes: list[BaseProcess]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + 2 * GRACE_SECONDS
    for process in processes:
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()


def _supervised(
    job: Job,
    monitoring: Monitoring,
    number: int,
    seat: Seat,
    refuse: Connection,
    log_format: logging.Formatter | None,
) -> None:
    _log_as_worker(number, log_format)
    threading.Thread(target=_follow_supervisor, daemon=True).start()
    metrics = Metrics(monitoring)
    try:
        with seated(metrics, seat):
            _work_until_signalled(job, metrics)
    except UserError as error:
        refuse.send(str(error))
        sys.exit(1)


def _log_as_worker(number: int, log_format: logging.Formatter | None) -> None:
    def numbered(record: logging.LogRecord) -> bool:
        record.msg = f"Worker {number}: {record.msg}"
        return True

    handler = logging.StreamHandler()
    handler.setFormatter(log_format)
    handler.addFilter(numbered)
    logging.root.addHandler(handler)
    logging.getLogger("stream_detector").setLevel(logging.INFO)


def _follow_supervisor() -> None:
    """A supervisor that is killed leaves no worker behind."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _work_until_signalled(job: Job, metrics: Metrics) -> None:
    pulse = new_pulse(metrics)
    _on_stop_signal(pulse.stop)
    gc.freeze()
    gc.set_threshold(50_000)  # above a batch of messages, which all go without the collector's help
    work(job, metrics, pulse)


def _on_stop_signal(stop: Callable[[], None]) -> None:
    def interrupted(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C ends it at once
        stop()

    signal.signal(signal.SIGTERM, lambda *_: stop())
    signal.signal(signal.SIGINT, interrupted)
