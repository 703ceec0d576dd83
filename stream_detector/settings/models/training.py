"""What `train` and `calibrate` can be told."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stream_detector.errors import UserError
from stream_detector.settings.base import TICKS, Repeated, Settings, ticks

DEFAULT_BUDGET = "0.1%"
DEFAULT_WARNING_BUDGET = "0.5%"
"""With a horizon, rows that warn earlier than it count as normal, and use up part of the budget."""

_BUDGET = re.compile(r"(\d{1,9}(?:\.\d*)?|\.\d+) ?(%|/ ?(?:hour|day|week|month|year))( ?/ ?fleet)?")
_KIND = re.compile(r"\s*(.+?)\s*=\s*(level|total|angle|state)\s*(?:,|$)", re.IGNORECASE)
_DAYS = {"hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}


class Allowance(NamedTuple):
    """A false-alarm budget: a share of normal rows, or else alerts a day for each stream or for the fleet."""

    amount: float
    per_day: bool
    whole_fleet: bool = False


def parse_budget(text: str) -> Allowance:
    match = _BUDGET.fullmatch(text.strip())
    if not match or not float(match[1]) or (match[2] == "%" and (float(match[1]) >= 100 or match[3])):
        raise ValueError(
            "expected a share of normal rows such as 1%, or a rate such as 2/day or 3/week/fleet"
        )
    if match[2] == "%":
        return Allowance(float(match[1]) / 100, per_day=False)
    return Allowance(float(match[1]) / _DAYS[match[2].strip("/ ")], per_day=True, whole_fleet=bool(match[3]))


def horizon_ticks(horizon: str, interval: int, dated: bool) -> int:
    """A bare number counts rows of the history's `interval`."""
    if horizon.isdecimal():
        return min(int(horizon) * interval, 2**60 - 1)
    if not dated:
        raise UserError(f"--horizon {horizon} needs a --time column of dates; give a number of rows instead.")
    if ticks(horizon) < interval:
        raise UserError(
            f"--horizon {horizon} is shorter than one row ({interval / TICKS:g}s); give a longer one."
        )
    return ticks(horizon)


def _checked_horizon(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d{0,8}", text):
        try:
            ticks(text)
        except ValueError:
            raise ValueError("expected a number of rows such as 30, or a duration such as 4m or 2h") from None
    return text


def _checked_budget(text: str) -> str:
    parse_budget(text)
    return text


def _checked_kinds(texts: tuple[str, ...]) -> tuple[str, ...]:
    if any(_KIND.sub("", text) or not text for text in texts):
        raise ValueError("expected COLUMN=level, COLUMN=total, COLUMN=angle or COLUMN=state")
    return texts


def _split_numbers(value: object) -> object:
    items = value if isinstance(value, list | tuple) else [value]
    return [part for item in items for part in str(item).split(",")]


Horizon = Annotated[str, AfterValidator(_checked_horizon)]


class Alerting(Settings):
    """Alerts"""

    false_alarms: Annotated[str, AfterValidator(_checked_budget)] | None = Field(
        None,
        description="The budget: a share of normal rows above the threshold, such as 1%; alerts for each "
        "stream, such as 2/day; or for all together, such as 3/week/fleet. "
        f"Default: {DEFAULT_WARNING_BUDGET} with a horizon, else {DEFAULT_BUDGET}.",
    )
    min_recall: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Instead of a budget, the share of positive rows to put above the threshold.",
    )
    debounce: int | None = Field(
        None,
        ge=1,
        le=10**6,
        description="Rows in a row above the threshold before an alert fires. Default: 1.",
    )
    clear: int | None = Field(
        None,
        ge=1,
        le=10**6,
        description="Calm rows in a row before it resolves. Default: 5, or 16 for a learnt warning that is not "
        "critical, or the horizon if less.",
    )
    cooldown: int | None = Field(
        None,
        ge=0,
        le=10**6,
        description="Rows after that without a new alert. Default: 10, or the horizon if less.",
    )

    @model_validator(mode="after")
    def _one_aim(self) -> Self:
        if self.false_alarms and self.min_recall:
            raise ValueError("--false-alarms and --min-recall each set the threshold; give only one")
        return self


class Training(Settings):
    """Training"""

    horizon: Horizon | None = Field(
        None, description="How long before an event to warn: rows such as 30, or a duration such as 4m."
    )
    lookback: int = Field(5, ge=1, le=1000, description="Rows in the autoencoder's window.")
    seed: int = Field(0, ge=0, lt=2**31, description="The same seed gives the same model.")
    score: Literal["auto", "distance", "risk", "lstm", "pca"] = Field(
        "auto",
        description="What decides: distance, risk, lstm or pca; auto takes the best on held-out history.",
    )
    reference: Literal["auto", "stream", "history"] = Field(
        "auto",
        description="The normal level: each stream's first rows (stream) or the history's mean (history); "
        "auto is stream with --stream or --reset-on.",
    )
    kind: Annotated[Repeated, AfterValidator(_checked_kinds)] = Field(
        (),
        description="What a column is, where train took it for something else: COLUMN=level, total, angle or state. "
        "Repeatable.",
    )
    components: int | None = Field(
        None,
        ge=0,
        description="Components that PCA keeps. Default: the best with labels, else 90% of the variance.",
    )

    @property
    def kinds(self) -> dict[str, Any]:
        return {name: kind.lower() for text in self.kind for name, kind in _KIND.findall(text)}


class Autoencoder(Settings):
    """Autoencoder"""

    network: Literal["lstm", "conv", "dense"] = Field(
        "lstm",
        description="lstm; conv, which puts a convolution in front; or dense, which sees one row at a time.",
    )
    units: Annotated[tuple[Annotated[int, Field(ge=1, le=512)], ...], BeforeValidator(_split_numbers)] = (
        Field(
            (32, 16),
            min_length=1,
            max_length=4,
            description="Sizes of the encoder's layers; the decoder mirrors them.",
        )
    )
    activation: Literal["tanh", "relu", "selu"] = Field("tanh", description="tanh, relu or selu.")
    dropout: float = Field(0, ge=0, lt=1, description="Dropout rate after each hidden layer.")
    dropout_kind: Literal["plain", "gaussian", "alpha"] = Field(
        "plain", description="plain, gaussian, or alpha, which goes with selu."
    )
    epochs: int = Field(20, ge=1, le=100_000, description="The most passes over the windows.")
    patience: int = Field(3, ge=1, description="Stop after this many epochs without a 1% gain on validation.")
    batch_size: int = Field(128, ge=1, le=65_536, description="Windows in a step.")
    learning_rate: float = Field(0.005, gt=0, allow_inf_nan=False, description="Adam's step size.")


class ModelOut(Settings):
    """Output"""

    out: Path = Field(description="Model file to write.")


class Inspection(Settings):
    """Output"""

    as_json: bool = Field(False, alias="json", description="Print JSON, for scripts.")
    member: str | None = Field(
        None, description="Of a model trained with --by, show only this member, in full."
    )
