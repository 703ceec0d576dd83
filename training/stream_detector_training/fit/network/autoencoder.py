"""Training the autoencoder on normal windows, with early stopping."""

from functools import lru_cache
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from stream_detector.arrays import Bool, Float32, Int64
from stream_detector.errors import UserError
from stream_detector.model.network.network import Layer, Network
from stream_detector.settings.models.training import Autoencoder
from stream_detector_training.data.sample import TooFewRows, thinned
from stream_detector_training.fit.channels import Scaled
from stream_detector_training.fit.network.networks import build, export, layers_of
from stream_detector_training.fit.network.quiet_tensorflow import keras, tf
from stream_detector_training.progress import Progress, quietly

_STEPS = 100_000  # windows times lookback in an epoch, at most
_FEWEST_WINDOWS = 10
_FEWEST_BATCHES = 8
_GAIN = 0.99
_VALIDATION_BLOCKS, _VALIDATION_EVERY = 24, 6


class Trained(NamedTuple):
    layers: tuple[Layer, ...]
    network: Network
    arrays: dict[str, Float32]
    loss: dict[str, list[float]]  # "training" and "validation", by epoch


class Trainer:
    """Trains networks of one design, for any number of channels."""

    def __init__(self, settings: Autoencoder, lookback: int, seed: int) -> None:
        self._settings, self._lookback, self._seed = settings, lookback, seed

    def fit(self, scaled: Scaled, progress: Progress = quietly, effort: float = 1) -> Trained:
        """On windows of normal rows. Blocks of them are held out to say when to stop."""
        windows, lookback = scaled.windowed.windows, self._lookback
        ends = windows.ends[windows.full & _all_of_last(scaled.calm, lookback)]
        if len(ends) < _FEWEST_WINDOWS:
            raise TooFewRows(
                f"The history has too few windows of {lookback} normal rows without a gap; give a shorter "
                "--lookback, --resample if its rows are irregular, or --records if they have no order."
            )
        blocks = min(_VALIDATION_BLOCKS, max(len(ends) // (4 * lookback), _VALIDATION_EVERY))
        held = np.arange(len(ends)) * blocks // len(ends) % _VALIDATION_EVERY == _VALIDATION_EVERY - 1
        apart = np.convolve(held, np.ones(2 * lookback - 1))[lookback - 1 :][: len(held)] == 0
        training = ends[apart if apart.any() else ~held]
        table, most = scaled.channels.split(windows.table)[0], int(effort * _STEPS) // lookback
        network = _traced(TracedNetwork, self._settings, lookback, table.shape[1], self._seed, get_ident())
        return network.fit(table, training, thinned(ends[held], most), progress, most)


class TracedNetwork:
    """Traces the network's training step once, and starts each fit from the same weights."""

    def __init__(self, settings: Autoencoder, lookback: int, sensors: int, seed: int) -> None:
        self.layers = layers_of(settings, sensors)
        self._settings, self._lookback, self._sensors, self._seed = settings, lookback, sensors, seed
        keras.utils.set_random_seed(seed)
        with tf.device("/CPU:0"):
            self.keras_model = build(self.layers, lookback, sensors, settings.dropout, settings.dropout_kind)
            self._optimizer = keras.optimizers.Adam(settings.learning_rate)
            self._optimizer.build(self.keras_model.trainable_variables)
        self._start = [(v, v.numpy()) for v in (*self.keras_model.variables, *self._optimizer.variables)]
        shapes = [tf.TensorSpec((None, sensors)), tf.TensorSpec((None, None), tf.int64)]
        self._epoch = tf.function(self._run_epoch, input_signature=shapes, autograph=False)

    def fit(
        self, table: Float32, training: Int64, validation: Int64, progress: Progress, most: int = _STEPS
    ) -> Trained:
        """Windows are named by their last rows in `table`. An epoch has at `most` so many.

        Returns the epoch with the lowest validation loss.
        """
        for variable, value in self._start:
            variable.assign(value)
        settings, rng, rows = self._settings, np.random.default_rng(self._seed), tf.constant(table)
        count = min(len(training), most)
        size = min(settings.batch_size, max(count // _FEWEST_BATCHES, 1))
        loss: dict[str, list[float]] = {"training": [], "validation": []}
        best, lowest, mark, waited = None, np.inf, np.inf, 0
        for epoch in range(settings.epochs):
            progress("Training the autoencoder", epoch, settings.epochs)
            batches = rng.permutation(training)[: count // size * size].reshape(-1, size)
            loss["training"].append(float(self._epoch(rows, batches)))
            arrays = export(self.keras_model)
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise self._diverged()
            network = Network(self.layers, arrays, self._sensors, self._lookback)
            errors = network.run(table, validation)[0]
            loss["validation"].append(error := float(errors.mean()))
            if error < lowest:
                best, lowest = Trained(self.layers, network, arrays, loss), error
            mark, waited = (error, 0) if error < _GAIN * mark else (mark, waited + 1)
            if waited >= settings.patience:
                break
        useless = 10 * (1 + np.square(table[validation]).mean())  # far worse than answering with the centre
        if best is None or lowest > useless or not np.isfinite([*loss.values()]).all():
            raise self._diverged()
        return best

    def shown(self, windows: Any) -> Any:
        """What the network sees of the windows that it must reconstruct. Hiding sensors from it gained nothing."""
        return windows

    def _run_epoch(self, table: Any, batches: Any) -> Any:
        model, offsets = self.keras_model, np.arange(1 - self._lookback, 1)

        def step(index: Any, total: Any) -> tuple[Any, Any]:
            windows = tf.gather(table, batches[index][:, None] + offsets)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model(self.shown(windows), training=True) - windows))
            self._optimizer.apply(tape.gradient(loss, model.trainable_variables))
            return index + 1, total + loss

        count = tf.shape(batches)[0]
        with tf.device("/CPU:0"):
            _, total = tf.while_loop(lambda index, _: index < count, step, (0, 0.0), parallel_iterations=1)
        return total / tf.cast(count, tf.float32)

    def _diverged(self) -> UserError:
        settings = self._settings
        return UserError(
            f"Training diverged: the autoencoder's error blew up with --activation {settings.activation} at "
            f"--learning-rate {settings.learning_rate:g}, as it can on spiky data; use tanh or a lower rate."
        )


@lru_cache(maxsize=8)
def _traced(
    kind: type[TracedNetwork], settings: Autoencoder, lookback: int, channels: int, seed: int, _thread: int
) -> TracedNetwork:
    """Tracing takes seconds, so folds and members share it. A fit changes its weights, so threads do not."""
    return kind(settings, lookback, channels, seed)


def _all_of_last(marked: Bool, count: int) -> Bool:
    every: Bool = np.convolve(~marked, np.ones(count))[: len(marked)] == 0
    return every
