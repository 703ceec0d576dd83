"""A broker inside this process, for the demo and for tests: librdkafka's mock cluster."""

import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any, Self

from confluent_kafka import cimpl

_PRODUCER = 0
_BROKER_ID = 1


def _call(name: str, *arguments: Any, returns: Any = c_int) -> Any:
    """The Python client does not wrap the mock cluster's controls, but it links the library that has them."""
    function = getattr(ctypes.CDLL(cimpl.__file__), f"rd_kafka_{name}")
    function.restype = returns
    return function(*arguments)


class EmbeddedBroker:
    """Speaks Kafka's protocol on a loopback port, to other processes too, and needs nothing installed.

    It is no place for data: a partition keeps only its last 5 MiB, nothing is compacted, admin calls
    go unanswered and transactions isolate nothing. Topics that are not created get four partitions.
    It is not for Windows, whose loader does not search the libraries that the Python client links.
    """

    def __init__(self) -> None:
        config = c_void_p(_call("conf_new", returns=c_void_p))
        _call("conf_set", config, b"log_level", b"0", None, c_size_t(0))
        self._client = c_void_p(_call("new", _PRODUCER, config, None, c_size_t(0), returns=c_void_p))
        self._cluster = c_void_p(_call("mock_cluster_new", self._client, 1, returns=c_void_p))
        if not self._cluster:
            raise OSError("The embedded broker cannot listen on 127.0.0.1")
        _call("mock_group_initial_rebalance_delay_ms", self._cluster, 0)
        self.brokers: str = _call("mock_cluster_bootstraps", self._cluster, returns=c_char_p).decode()

    def create_topic(self, name: str, partitions: int = 1) -> None:
        _call("mock_topic_create", self._cluster, name.encode(), partitions, 1)

    def stop(self) -> None:
        """Refuse connections, as in an outage, and keep the data."""
        _call("mock_broker_set_down", self._cluster, _BROKER_ID)

    def start(self) -> None:
        """End an outage."""
        _call("mock_broker_set_up", self._cluster, _BROKER_ID)

    def close(self) -> None:
        _call("mock_cluster_destroy", self._cluster)
        _call("destroy", self._client)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
