"""The command line as the fault test runs it: rigged.py restore|forget run ...

It takes snapshots after less input, so that faults meet them at a test's load. With `forget`,
restore is switched off, to show that the test would notice.
"""

import sys

from stream_detector.cli.main import main
from stream_detector.kafka.state import partition
from stream_detector.kafka.state.restore import Restored, Restorer


def _resume_without_state(self, place, commit, _):
    return Restored(self._fresh(place, commit.offset, commit.offset), "cold", [])


if __name__ == "__main__":
    partition._LEAST_INPUT_BYTES = 100_000
    if sys.argv.pop(1) == "forget":
        Restorer._resume = _resume_without_state
    main()
