"""`stream-detector reset`"""

from stream_detector.errors import quoted
from stream_detector.settings.kafka import Connection, Resetting


def reset(connection: Connection, resetting: Resetting) -> None:
    """After maintenance: end a stream's episodes, and let its levels settle again. Or retire it."""
    from stream_detector.kafka.state.resets import request_resets

    unconfirmed = request_resets(connection, resetting, resetting.stream, retire=resetting.retire)
    noun, verb, done = (
        ("retirement", "retire", "Retired") if resetting.retire else ("reset", "reset", "Reset")
    )
    for stream in resetting.stream:
        if stream in unconfirmed:
            print(
                f"No worker has confirmed the {noun} of {quoted(stream)}: either none knows that id, or its "
                f"worker is down or behind and will {verb} it on reaching the rows sent from now on."
            )
        else:
            print(f"{done} {quoted(stream)}.")
