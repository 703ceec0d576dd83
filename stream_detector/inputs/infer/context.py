"""The values that each --context column of text takes in a history."""

from stream_detector.errors import UserError, quoted
from stream_detector.inputs.batch import Batch
from stream_detector.model.file.schema import MAX_TEXT_CONTEXTS, Schema

MAX_CATEGORIES = 64


def categories_of(schema: Schema, rows: Batch) -> dict[str, tuple[str, ...]]:
    """In lower case and in order. A column of numbers has none: it is read as a sensor is."""
    texts = [name for name in schema.columns.context if name not in schema.sensors]
    if set(schema.sensors) <= set(schema.columns.context):
        raise UserError("--context names every column of numbers, so no sensor is left to watch; name fewer.")
    if len(texts) > MAX_TEXT_CONTEXTS:
        raise UserError(f"--context takes at most {MAX_TEXT_CONTEXTS} columns of text; name fewer.")
    categories = {}
    for name in texts:
        seen = rows.extras[name].drop_nulls().unique().str.strip_chars().str.to_lowercase().unique().sort()
        if not 0 < len(seen) <= MAX_CATEGORIES:
            raise UserError(
                f"--context {quoted(name)} takes {len(seen):,} different values, and a column of text needs 1 to "
                f"{MAX_CATEGORIES}; group its values, or leave it out."
            )
        categories[name] = tuple(seen)
    return categories
