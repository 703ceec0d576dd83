"""The dashboard for the people who run the workers."""

from grafana_foundation_sdk.builders import dashboard
from panels import (
    SHOWN,
    arranged,
    board,
    chosen,
    figure,
    graph,
    increase,
    listing,
    quantile,
    quantiles,
    rate,
    rate_of,
    series,
)

LAG = f"max by (job, topic, partition) ({series('consumer_lag_messages')})"
WORKER = "{{instance}} {{worker}}"


def _of_workers(name: str, *, per_second: bool = False) -> str:
    """A process metric, which other programs have too."""
    found = f"process_{name}{{{chosen('job')}}}"
    return f"{rate_of(found) if per_second else found} and {series('live')}"


def _now() -> list[object]:
    return [
        figure(
            "Workers ready",
            "If this is fewer than you run, read the log of the one that is missing.",
            "none",
            f"sum({series('ready')}) or vector(0)",
            [(None, "red"), (1, "green")],
        ),
        figure(
            "Throughput", "At 0 with no lag, check the producers.", "rowsps", f"sum({rate('rows_total')})"
        ),
        figure("Lag", "Messages waiting. If it keeps growing, add workers.", "short", f"sum({LAG})"),
        figure(
            "Latency, 99th percentile",
            "If it is high while there is no lag, check the producers' clocks and batching.",
            "s",
            quantile("latency_seconds", 0.99),
        ),
        figure(
            "Dead letters",
            "Over the time shown. Read the dead-letter topic: each has its reason.",
            "short",
            f"round(sum({increase('dead_letters_total', SHOWN)}))",
            [(None, "text"), (0, "green"), (1, "orange")],
        ),
        figure(
            "Model age",
            "Since its history ended. Retrain after an overhaul, or when the plant dashboard shows drift.",
            "s",
            f"time() - min({series('model_history_end_timestamp_seconds')})",
        ).no_value("Undated"),
        listing(
            "Rules firing",
            "Each has an entry in docs/runbooks.md.",
            "none",
            "count by (alertname, severity) "
            f'(ALERTS{{alertname=~"StreamDetector.*", alertstate="firing", {chosen("job")}}})',
            {"alertname": "Rule", "severity": "Severity", "Value": "Count"},
        )
        .height(6)
        .no_value("None"),
        listing(
            "Models in use",
            "Workers of one group should agree within a minute or two. If not, check that they read the same file.",
            "none",
            f"count by (job, model, version) ({series('model_info')}"
            f" * ignoring (model, version) group_left (version) {series('build_info')})",
            {"job": "Detector", "model": "Model", "version": "Release", "Value": "Workers"},
        ).height(6),
    ]


def _flow() -> list[object]:
    return [
        graph(
            "Rows by status",
            "scored, bridged and warming rows have a score. If many are late or duplicate, check the producer.",
            "rowsps",
            {"{{status}}": f"sum by (status) ({rate('rows_total')}) > 0"},
        ),
        graph(
            "Lag by partition",
            "If all grow, add workers, up to one a partition. If one grows, spread its streams over more keys.",
            "short",
            {"{{topic}} {{partition}}": f"topk(20, {LAG})"},
        ),
        graph(
            "Latency",
            "From a message's timestamp to its score. If it rises with lag, add workers.",
            "s",
            quantiles("latency_seconds"),
        ),
        graph(
            "Dead letters and tombstones",
            "Run stream-detector run --check to see how messages map to the model. A tombstone needs no action.",
            "mps",
            {
                "{{reason}}": f"sum by (reason) ({rate('dead_letters_total')}) > 0",
                "tombstones": f"sum({rate('tombstones_total')})",
            },
        ),
        graph(
            "LSTM error",
            "If the median steps up, look for a change of units or of process. A records model has none.",
            "none",
            quantiles("lstm_error"),
        ),
        graph(
            "PCA error",
            "If the median steps up, sensors no longer move together as they did. Look for a changed sensor.",
            "none",
            quantiles("pca_error"),
        ),
    ]


def _state() -> list[object]:
    def lately(name: str, by: str = "") -> str:
        return f"round(sum by ({by}) ({increase(name, 600)}))"

    return [
        graph(
            "Restores and model loads, past 10 minutes",
            "Restores without a deploy mean that workers drop out of the group: read their logs. "
            "cold means that a checkpoint was lost, and refused that a model file was bad.",
            "none",
            {
                "partition {{outcome}}": lately("restores_total", "outcome"),
                "model {{outcome}}": lately("model_loads_total", "outcome"),
            },
        ),
        graph(
            "Time to checkpoint and restore",
            "The 99th percentile over 10 minutes. Scoring waits for both: if they take long, add partitions.",
            "s",
            {name: quantile(f"{name}_seconds", 0.99, 600) for name in ("checkpoint", "restore")},
        ),
        graph(
            "Streams moved and retired, past 10 minutes",
            "Streams move when partitions are added, and keep their state. If a machine that still exists was "
            "retired, raise --retire-after.",
            "none",
            {"moved": lately("moved_streams_total"), "retired": lately("retired_streams_total")},
        ).span(12),
        graph(
            "Models in the group",
            "2 during a rolling change. If it stays above 1, give each model its own --group.",
            "none",
            {"{{job}}": f"max by (job) ({series('group_models')})"},
        ).span(12),
        graph(
            "Checkpoint traffic",
            "It should be a fraction of the input. If not, check for keys that appear only once.",
            "Bps",
            {"written": f"sum({rate('checkpoint_bytes_total')})"},
        ),
        graph(
            "Commits",
            "A few fail in a rebalance. If they keep failing, check the brokers.",
            "ops",
            {"{{outcome}}": f"sum by (outcome) ({rate('commits_total')})"},
        ).span(6),
        graph(
            "Losses, past 10 minutes",
            "All should be 0. Evicted: raise --max-streams. Split or short-lived: key messages by machine. "
            "Deleted: lengthen retention.",
            "none",
            {
                "evicted streams": lately("evicted_streams_total"),
                "split streams": lately("split_streams_total"),
                "short-lived streams": lately("short_lived_streams_total"),
                "messages deleted unread": lately("skipped_offsets_total"),
            },
        ).span(6),
        graph(
            "Processor",
            "A worker near 100% of a core has no room left: add workers.",
            "percentunit",
            {WORKER: _of_workers("cpu_seconds_total", per_second=True)},
        ).span(6),
        graph(
            "Memory",
            "It grows with the number of streams. If it never levels off, check the keys or lower --max-streams.",
            "bytes",
            {WORKER: _of_workers("resident_memory_bytes")},
        ).span(6),
    ]


def service() -> dashboard.Dashboard:
    page = board("service", "Whether the workers keep up, and lose nothing.")
    return arranged(page, {"Now": _now(), "Messages": _flow(), "State and resources": _state()})
