"""`stream-detector reset`"""

from stream_detector.errors import quoted
from stream_detector.settings.kafka import Connection, Resetting


def reset(connection: Connection, resetting: Resetting) -> None:
    """After maintenance: close a stream's episodes, and let its levels settle again."""
    from stream_detector.kafka.state.resets import request_resets

    unconfirmed = request_resets(connection, resetting, resetting.stream)
    for stream in resetting.stream:
        if stream in unconfirmed:
            print(
                f"No worker has confirmed the reset of {quoted(stream)}: either none knows that id, or its "
                "worker is down or behind and will reset it on reaching the rows sent from now on."
            )
        else:
            print(f"Reset {quoted(stream)}.")
