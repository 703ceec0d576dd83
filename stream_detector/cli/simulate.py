import logging
import secrets
from collections import deque
from datetime import UTC, datetime

from stream_detector.atomic import atomic_write
from stream_detector.settings.demo import Simulation

log = logging.getLogger(__name__)


def simulate(plant: Simulation) -> None:
    """Write the history of a simulated plant of six pumps, or stream the plant to Kafka."""
    from stream_detector.demo.feed import feed, until_ctrl_c
    from stream_detector.demo.plant import HISTORY_SEED, PUMPS, history, plant_days
    from stream_detector.engine.results import ISO_8601
    from stream_detector.kafka.client.topics import TopicSpec, ensure_topics

    if plant.out:
        with atomic_write(plant.out) as file:
            rows = history(plant.days, HISTORY_SEED if plant.seed is None else plant.seed)
            rows.write_csv(file, datetime_format=ISO_8601)
        print(f"Wrote {len(rows):,} rows with {rows['failure'].sum()} failures to {plant.out}.")
        return
    ensure_topics(plant, {plant.topic: TopicSpec(PUMPS)})
    seed = secrets.randbits(32) if plant.seed is None else plant.seed
    log.info("Streaming %d pumps to %s with --seed %d, until Ctrl-C.", PUMPS, plant.topic, seed)
    days = plant_days(seed, datetime.now(UTC).replace(microsecond=0))
    deque(feed(plant, plant.topic, days, plant.speed, until_ctrl_c()), maxlen=0)
