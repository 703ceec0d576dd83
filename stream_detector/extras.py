"""Which extra brings each optional library, for the error that says so."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_detector.errors import UserError

_LIBRARIES = {
    "train": ("tensorflow", "keras", "sklearn", "scipy", "threadpoolctl", "matplotlib", "jinja2"),
    # All but the first are for the Schema Registry's client.
    "avro": ("fastavro", "attrs", "authlib", "cachetools", "certifi", "httpx2"),
    "protobuf": ("google",),
    "msk": ("aws_msk_iam_sasl_signer",),
    "console": ("apprise", "starlette", "uvicorn"),
}
_EXTRAS = {library: extra for extra, libraries in _LIBRARIES.items() for library in libraries}


@contextmanager
def naming_the_extra() -> Iterator[None]:
    """Turns the absence of an optional library into a `UserError`."""
    try:
        yield
    except ModuleNotFoundError as error:
        if not (extra := _EXTRAS.get(str(error.name).partition(".")[0])):
            raise
        python = " and with Python 3.14" * (extra == "train")  # TensorFlow has no build for a later one
        raise UserError(
            f"This needs {error.name}, which comes with the {extra} extra. "
            f"In a clone{python}, run: pip install -c constraints.txt '.[{extra}]'"
        ) from None
