"""Charts of how the model was fitted, from what training left in its file."""

from contextlib import suppress

from matplotlib.ticker import FuncFormatter, MaxNLocator
from pydantic import BaseModel, Field, ValidationError

from stream_detector.model.model import Model
from stream_detector_training.report.canvas import AMBER, BLUE, DASHED, GREY, Chart, canvas, image, legend


class _Loss(BaseModel):
    training: list[float] = Field(min_length=1)
    validation: list[float] = []


class _Sweep(BaseModel):
    components: list[int] = Field(min_length=1)
    explained_variance: list[float] = []
    average_precision: list[float] = []
    chosen: int


def fitting_charts(model: Model) -> list[Chart]:
    """A model for records has no loss."""
    charts, found = [], model.manifest.training
    with suppress(ValidationError):
        charts.append(_sweep(_Sweep.model_validate(found.get("pca_sweep"))))
    with suppress(ValidationError):
        charts.append(_loss(_Loss.model_validate(found.get("loss"))))
    return charts


def _sweep(sweep: _Sweep) -> Chart:
    axes = canvas()
    for name, values, colour in (
        ("Variance explained", sweep.explained_variance, GREY),
        ("Average precision", sweep.average_precision, AMBER),
    ):
        if len(values) == len(sweep.components):
            axes.plot(sweep.components, values, "o-", markersize=2.5, color=colour, label=name)
    axes.axvline(sweep.chosen, label="Chosen", **DASHED)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.set(ylim=(0, 1.03), xlabel="Components kept")
    legend(axes)
    return Chart("PCA sweep", f"On the training history. The model keeps {sweep.chosen}.", image(axes))


def _loss(loss: _Loss) -> Chart:
    axes = canvas()
    for name, values, colour in (("Training", loss.training, GREY), ("Validation", loss.validation, BLUE)):
        axes.plot(range(1, len(values) + 1), values, "o-", markersize=2.5, color=colour, label=name)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}"))
    axes.set(ylim=(0, None), xlabel="Epoch", ylabel="Mean squared error")
    legend(axes)
    caption = "The autoencoder's error on normal windows. A wide gap means that validation rows are unlike the rest."
    return Chart("Training loss", caption, image(axes))
