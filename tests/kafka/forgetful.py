"""The command line with restore switched off, to show that the fault test would notice."""

from stream_detector.cli.main import main
from stream_detector.kafka.restore import Restored, Restorer


def _resume_without_state(self, partition, commit, _):
    return Restored(self._fresh(partition, commit.offset, commit.offset), "cold", [])


if __name__ == "__main__":
    Restorer._resume = _resume_without_state
    main()
