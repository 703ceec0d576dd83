"""Runs a worker as a process of its own, or several under a supervisor."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from stream_detector.errors import UserError
from stream_detector.extras import naming_the_extra
from stream_detector.kafka.client.shutdown import GRACE_SECONDS, on_stop_signal
from stream_detector.kafka.worker.start import Job, new_shutdown, work
from stream_detector.metrics.combined import CombinedMetrics, SharedPort, serving_to_supervisor
from stream_detector.metrics.metrics import Metrics
from stream_detector.metrics.server import serving
from stream_detector.settings.metrics import Monitoring

log = logging.getLogger(__name__)

_SPAWN = multiprocessing.get_context("spawn")
_RESTART_SECONDS = 5.0
"""A worker is started no more often than this."""


def run_alone(job: Job, monitoring: Monitoring) -> None:
    metrics = Metrics(monitoring)
    with serving(metrics, monitoring, shadow=job.running.shadow):
        _work_until_signalled(job, metrics)


def supervise(job: Job, monitoring: Monitoring) -> None:
    combined, stopping = CombinedMetrics(job.running.workers), threading.Event()
    workers = [_Supervised(job, monitoring, combined, number) for number in range(job.running.workers)]
    on_stop_signal(stopping.set)
    try:
        with serving(combined, monitoring, shadow=job.running.shadow):
            while not stopping.is_set():
                for worker in workers:
                    worker.keep_running()
                time.sleep(0.2)
    finally:
        processes = [worker.process for worker in workers if worker.process]
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + 2 * GRACE_SECONDS
        for process in processes:
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()


class _Supervised:
    """One worker process, which is started again when it dies.

    An error of the user's in the first worker stops them all. In a replacement it is only logged: an
    outage or a bad model file, which running workers survive, must not bring them down.
    """

    def __init__(self, job: Job, monitoring: Monitoring, combined: CombinedMetrics, number: int) -> None:
        self.process: BaseProcess | None = None
        self._job, self._monitoring, self._combined, self._number = job, monitoring, combined, number
        self._refusals, self._refuse = _SPAWN.Pipe(duplex=False)
        self._starts, self._next_start = 0, 0.0

    def keep_running(self) -> None:
        if self.process and not self.process.is_alive():
            refusal = self._refusals.recv() if self._refusals.poll() else ""
            if refusal and self._starts == 1:
                raise UserError(refusal)
            ending = f"exited with code {self.process.exitcode} and is started again. {refusal}".rstrip()
            log.warning("Worker %d %s", self._number, ending)
            self.process = None
        if not self.process and time.monotonic() >= self._next_start:
            shared_port, log_format = (
                self._combined.port_for(self._number),
                logging.root.handlers[0].formatter,
            )
            arguments = (self._job, self._monitoring, self._number, shared_port, self._refuse, log_format)
            self.process = _SPAWN.Process(target=_run_supervised, args=arguments)
            self.process.start()
            self._starts, self._next_start = self._starts + 1, time.monotonic() + _RESTART_SECONDS
            log.info("Worker %d is process %s.", self._number, self.process.pid)


def _run_supervised(
    job: Job,
    monitoring: Monitoring,
    number: int,
    shared_port: SharedPort,
    refuse: Connection,
    log_format: logging.Formatter | None,
) -> None:
    _log_as_worker(number, log_format)
    threading.Thread(target=_follow_supervisor, daemon=True).start()
    metrics = Metrics(monitoring)
    try:
        with naming_the_extra(), serving_to_supervisor(metrics, shared_port):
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
    shutdown = new_shutdown(metrics)
    on_stop_signal(shutdown.request)
    gc.freeze()
    gc.set_threshold(50_000)  # above a batch of messages, which all go without the collector's help
    _keep_freed_memory()
    work(job, metrics, shutdown)


def _keep_freed_memory() -> None:
    """Otherwise each batch's memory goes back to the system, and is faulted in again for the next.

    glibc keeps twice the size of the largest block that has been freed, for blocks up to 32 MiB; see mallopt(3).
    """
    bytes(30 << 20)
