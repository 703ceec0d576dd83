from stream_detector.atomic import atomic_write
from stream_detector.settings.demo import Demo
from stream_detector.settings.metrics import Monitoring


def demo(options: Demo, monitoring: Monitoring) -> None:
    """Stream a simulated plant through the worker, and see which failures it warns of."""
    from rich.console import Console

    from stream_detector.demo.model import SHIPPED, TRAINING_DAYS, train_afresh
    from stream_detector.demo.show import run_demo
    from stream_detector.model.model import Bundle
    from stream_detector_training.summary import findings

    def model() -> Bundle:
        if not options.train:
            return Bundle.load(SHIPPED)
        console = Console(stderr=True, highlight=False)
        with console.status(f"Training on {TRAINING_DAYS} days of the plant's history"):
            trained = train_afresh()
        console.print(*findings(trained, "verdict"), "", sep="\n", markup=False, soft_wrap=True)
        return trained

    if options.save_model:
        with atomic_write(options.save_model) as file:
            file.write(model().to_bytes())
        print(f"Wrote {options.save_model}.")
        return
    run_demo(model(), options, monitoring)
