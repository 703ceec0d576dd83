from contextlib import suppress

from stream_detector.atomic import atomic_write
from stream_detector.settings.demo import Demo
from stream_detector.settings.metrics import Monitoring


def demo(options: Demo, monitoring: Monitoring) -> None:
    """Stream a simulated plant through the worker, and see which failures it warns of."""
    from stream_detector.demo.model import SHIPPED, train_afresh
    from stream_detector.demo.show import run_demo
    from stream_detector.model.model import Model

    def model() -> Model:
        return train_afresh() if options.train else Model.load(SHIPPED)

    if options.save_model:
        with atomic_write(options.save_model) as file:
            file.write(model().to_bytes())
        print(f"Wrote {options.save_model}.")
        return
    chosen = model()
    with suppress(KeyboardInterrupt):
        run_demo(chosen, options, monitoring)
