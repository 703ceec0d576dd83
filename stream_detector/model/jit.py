"""The decorator for compiled functions."""

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba

log = logging.getLogger(__name__)


_INLINE = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
_PACKAGE = Path(__file__).parents[1]
_IMPORTED = re.compile(r"^from stream_detector\.((?:model|engine)\.[\w.]+) import", re.MULTILINE)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and cache on disk. The function releases the GIL and does not check bounds.

    Numba notices a change in the function's own file only, so the cache's name also covers what that imports.
    """
    function.__qualname__ += "_" + _fingerprint(Path(function.__code__.co_filename))
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # a shared temporary folder would not do, since the cache is code
        _warn_of_no_cache()
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile into each compiled caller. The function may not allocate."""
    return cast(Function, numba.njit(error_model="numpy", **_INLINE)(function))


@cache
def _warn_of_no_cache() -> None:
    log.warning(
        "No cache folder is writable, so each start compiles again. Set NUMBA_CACHE_DIR to one that is."
    )


def summing[Function: Callable[..., Any]](function: Function) -> Function:
    """As `inlined`, for a function that only reads and adds up. The compiler may fix another order for its sum, so
    that it fills the vector registers; that order depends on the number of terms alone.
    """
    return cast(Function, numba.njit(error_model="numpy", fastmath={"reassoc"}, **_INLINE)(function))


@cache
def _fingerprint(path: Path) -> str:
    source = path.read_text(encoding="utf-8")
    modules = [_PACKAGE / name.replace(".", "/") for name in _IMPORTED.findall(source)]
    imported = [_fingerprint(m / "__init__.py" if m.is_dir() else m.with_suffix(".py")) for m in modules]
    return hashlib.blake2b("".join([source, *imported]).encode(), digest_size=4).hexdigest()
