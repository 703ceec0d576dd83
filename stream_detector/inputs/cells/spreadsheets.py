"""Keeps users' text from being run as a formula when a CSV that we wrote is opened."""

import polars as pl

_FORMULA = r"^[=+\-@\t\r]"


def as_inert_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each name and text cell that starts like a formula and is not a number."""
    names = pl.select(_inert(pl.lit(pl.Series(frame.columns)))).to_series()
    texts = [_inert(pl.nth(at)).name.keep() for at, kind in enumerate(frame.dtypes) if kind == pl.String]
    return frame.with_columns(texts).rename(dict(zip(frame.columns, names, strict=True)))


def _inert(text: pl.Expr) -> pl.Expr:
    safe = ~text.str.contains(_FORMULA) | text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    return pl.when(safe).then(text).otherwise("'" + text)
