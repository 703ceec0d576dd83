"""JSON that was written with a JSON Schema, which is not needed to read it."""

from stream_detector.inputs.messages.codecs import Codec, Sources


def codec(sources: Sources) -> Codec:
    return list
