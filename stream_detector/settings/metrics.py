"""Where the worker serves its metrics and health checks."""

from pydantic import Field

from stream_detector.settings.base import Duration, Settings


class Monitoring(Settings):
    """Metrics and health"""

    metrics_port: int = Field(
        9108, ge=0, le=65535, description="Port for /metrics, /healthz and /readyz. 0 takes any free port."
    )
    metrics_host: str = Field(
        "127.0.0.1", min_length=1, description="Address to serve them on. In a container, give 0.0.0.0."
    )
    metrics_streams: int = Field(
        100,
        ge=0,
        le=10_000,
        description="Streams that a worker names in its metrics: for scores, and for each kind of alert.",
    )
    stalled_after: Duration = Field(
        "2m", description="/healthz fails when the worker has not polled Kafka for this long."
    )
