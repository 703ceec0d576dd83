"""Starts workers by forking a process that has loaded the code already, which saves a second each time.

A worker is the real command line, and ends through the interpreter's own exit. Only its rounds are shorter and
its snapshots more frequent, so that faults meet both at a test's load. With `forget`, restore is switched off,
to show that the fault test would notice.
"""

import faulthandler
import json
import os
import signal
import subprocess
import sys

from tests.support.brokers import wait_for


class Launcher:
    """Call it with a command line and a log file. Use it in a `with`."""

    def __init__(self, *, restore=True, env=None):
        command = [sys.executable, "-m", __name__, "restore" if restore else "forget"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._server = subprocess.Popen(command, text=True, env={**os.environ, **(env or {})}, **pipes)

    def __call__(self, arguments, log):
        return _Process(self._ask, self._ask([list(map(str, arguments)), str(log)]))

    def _ask(self, request):
        print(json.dumps(request), file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.communicate()


class _Process:
    """The part of `Popen` that the tests use."""

    def __init__(self, ask, pid):
        self._ask, self.pid, self.returncode = ask, pid, None

    def poll(self):
        if self.returncode is None:
            self.returncode = self._ask(self.pid)
        return self.returncode

    def wait(self, timeout=120):
        wait_for(lambda: self.poll() is not None, timeout, pause=0.02)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _load(restore):
    import stream_detector.kafka.worker.processes  # noqa: F401
    from stream_detector.kafka.state import partition
    from stream_detector.kafka.state.restore import Restored, Restorer
    from stream_detector.kafka.worker import periodic
    from tests.support.models import make_model

    make_model()  # it scores some rows, and so loads the compiled code
    partition._LEAST_INPUT_BYTES, periodic._ROUND_SECONDS = 50_000, 0.3
    if not restore:
        Restorer._resume = lambda self, place, commit, *_: Restored(
            self._fresh(place, commit.offset, commit.offset), "cold", []
        )


def _serve():
    """Returns a command line in each new worker, and None in the server at its end."""
    living = set()
    for line in sys.stdin:
        request = json.loads(line)
        if isinstance(request, int):
            ended, status = os.waitpid(request, os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
            living.discard(ended)
        elif answer := os.fork():
            living.add(answer)
        else:
            os.setsid()  # else a frozen worker dies of SIGHUP, without a word, if the test's shell exits
            arguments, log = request
            output = os.open(log, os.O_WRONLY | os.O_APPEND)
            os.dup2(output, 1), os.dup2(output, 2)
            faulthandler.enable()
            faulthandler.register(signal.SIGUSR1)
            return arguments
        print(json.dumps(answer), flush=True)
    for worker in living:  # the test was killed
        os.kill(worker, signal.SIGKILL)
    return None


if __name__ == "__main__":
    from stream_detector.cli.main import main

    _load(restore=sys.argv[1] == "restore")
    if arguments := _serve():
        sys.argv[1:] = arguments
        main()
