"""What the decoder is given, what it returns, and the limits past which it refuses a message."""

from collections.abc import Callable
from enum import StrEnum, auto
from typing import Any, NamedTuple, Protocol

from stream_detector.errors import UserError
from stream_detector.inputs.batch import Batch

MAX_MESSAGE_BYTES = 4 << 20
MAX_DEPTH = 32  # objects and lists, one inside another
MAX_ROWS = 10_000  # in one message
MAX_FIELDS = 10_000  # in one row
MAX_NAME_LENGTH = 1000  # characters in a field's dotted name
MAX_STREAM_LENGTH = 256  # characters in a stream id
_MEMO_BYTES = 24 << 20


class Memo(dict[Any, Any]):
    """What a function gives for each text. Unlike `lru_cache`, it is bounded in bytes, however long the texts are."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function, self._bytes = function, 0

    def __missing__(self, text: Any) -> Any:
        self._bytes += len(text) + 200  # about what an entry takes besides
        if self._bytes > _MEMO_BYTES:
            self.clear()
            self._bytes = 0
        return self.setdefault(text, self._function(text))


class Message(Protocol):
    """The part of confluent-kafka's message that is read."""

    def key(self) -> bytes | None: ...
    def value(self) -> bytes | None: ...
    def offset(self) -> int | None: ...
    def timestamp(self) -> tuple[int, int]: ...
    def headers(self) -> Any: ...


class Reason(StrEnum):
    """Why a message, or a row in it, cannot be read."""

    NOT_JSON = auto()
    NOT_AVRO = auto()
    NOT_PROTOBUF = auto()
    UNKNOWN_SCHEMA = auto()
    WRONG_SHAPE = auto()
    NO_SENSORS = auto()
    AMBIGUOUS = auto()
    BAD_TIME = auto()
    TOO_LARGE = auto()
    TOO_DEEP = auto()
    KEY_TOO_LONG = auto()


class Refused(Exception):
    """Raised for one message; the decoder turns it into a `Reject`."""

    def __init__(self, reason: Reason, detail: str) -> None:
        self.reason = reason
        self.detail = detail


class Reject(NamedTuple):
    message: int  # index into the messages that were given
    reason: Reason
    detail: str  # a sentence with the fix; what it cites of the message is quoted and cut short


class Decoded(NamedTuple):
    """Every message is a tombstone, a reject, or one or more rows of the batch.

    Only a message of several rows can be both: its good rows are kept, and it is rejected once.
    """

    batch: Batch
    rejects: list[Reject]  # in message order
    tombstones: int


class RegistryUnavailable(UserError):
    """The Schema Registry gave no answer. The messages are not at fault: decode them again later."""
