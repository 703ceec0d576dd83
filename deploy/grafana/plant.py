"""The dashboard for the people who look after the machines."""

from grafana_foundation_sdk.builders import common, dashboard, stat
from grafana_foundation_sdk.models import common as look
from grafana_foundation_sdk.models import dashboard as model
from panels import (
    SHOWN,
    arranged,
    bars,
    board,
    chosen,
    colours,
    figure,
    graph,
    increase,
    listing,
    quantiles,
    rate,
    selector,
    series,
    timeline,
    words,
)

THRESHOLDS = "suffix:\N{MULTIPLICATION SIGN}"
BY_SCORE = 'kind=~"early_warning|anomaly"'
FIRING = 'state="firing"'
ALERTS = f"max by (topic, stream, kind) ({series('stream_alert', chosen('stream'))})"
CRITICAL = f"max by (topic, stream, kind) ({series('stream_critical', chosen('stream'))})"
SHARES = f"max by (topic, stream, kind, sensor) ({series('stream_alert_share')}) and ignoring (sensor) {ALERTS} > 0"
RATIO = (
    f"max by (topic, stream) ({series('stream_score', chosen('stream'))}"
    f" / ignoring (topic, stream) group_left {series('threshold')})"
)
KINDS = {
    "early_warning": ("Failure expected", "red"),
    "anomaly": ("Anomaly", "red"),
    "sensor_fault": ("Sensor fault", "orange"),
    "silent": ("Silent", "orange"),
    "unwatched": ("Not watched", "orange"),
    "unfamiliar": ("Unlike the fleet", "orange"),
}
NO_SHARE = model.DashboardSpecialValueMapOptions(
    model.SpecialValueMatch.NULL_AND_NAN, model.ValueMappingResult("-")
)


def _open(title: str, advice: str, kind: str, colour: str) -> stat.Panel:
    steps = [(None, "text"), (0, "green"), (1, colour)]
    return figure(title, advice, "none", f"sum({series('open_episodes', kind)})", steps)


def _now() -> list[object]:
    figures = [
        figure(
            "Detector",
            "Unless this says Watching, the rest of the page cannot be trusted: open the service dashboard.",
            "none",
            f"(min({series('ready')}) + max({series('ready')})) or vector(0)",
        ).mappings(words({0: ("Not watching", "red"), 1: ("Partly", "orange"), 2: ("Watching", "green")})),
        _open(
            "Machines alerting", "Inspect each, starting at its sensor in the table below.", BY_SCORE, "red"
        ),
        figure(
            "Critical",
            "Of the machines alerting, those to go to first. The alert history names them.",
            "none",
            f"count({CRITICAL}) or vector(0)",
            [(None, "text"), (0, "green"), (1, "red")],
        ),
        _open(
            "Sensor faults",
            "Stuck or missing. Check the sensor and its wiring.",
            'kind="sensor_fault"',
            "orange",
        ),
        _open(
            "Silent or not watched",
            "No rows arrive, or none that can be scored. Check the machine's gateway, and run stream-detector watch.",
            'kind=~"silent|unwatched"',
            "orange",
        ),
        figure(
            "Streams",
            "If this is fewer than you have machines, check that each sends rows under a key of its own.",
            "none",
            f"sum({series('streams')})",
        ),
        figure(
            "Alerts not listed",
            "Too many streams are alerting to name them all here. Run stream-detector watch to see each.",
            "none",
            f"sum({series('unlisted_alerts')})",
            [(None, "text"), (1, "red")],
        ),
    ]
    return [
        *(panel.span(width) for panel, width in zip(figures, (4, 4, 3, 3, 4, 3, 3), strict=True)),
        listing(
            "Alerting now",
            "Start at the sensor named. After a repair, run stream-detector reset --stream ID. "
            "An alert that fired before its worker started names no sensor here; the alert topic does.",
            "percentunit",
            f"topk by (topic, stream, kind) (1, {SHARES}) or ignoring (sensor) ({ALERTS} > 0) * NaN",
            {
                "stream": "Stream",
                "kind": "Alert",
                "sensor": "Look at",
                "Value": "Its share",
                "topic": "Topic",
            },
        )
        .span(14)
        .no_value("None")
        .mappings([model.SpecialValueMap(options=NO_SHARE)])
        .override_by_name(
            "Alert",
            [
                model.DynamicConfigValue("mappings", words(KINDS)),
                model.DynamicConfigValue("custom.cellOptions", {"type": "color-text"}),
            ],
        ),
        bars(
            "Sensors at fault",
            "Each sensor's share of the blame when the alert fired. If one has nearly all, check that sensor first.",
            "percentunit",
            {"{{stream}}: {{sensor}}": f"sort_desc(topk(12, {SHARES}))"},
            [(None, "orange")],
        )
        .span(10)
        .max(1)
        .decimals(0)
        .no_value("None"),
    ]


def _scores() -> list[object]:
    threshold = [(None, "green"), (0.7, "yellow"), (1, "red")]
    linear_up_to_one = common.ScaleDistributionConfig().type(look.ScaleDistribution.SYMLOG).log(2)
    return [
        graph(
            "Score against the threshold",
            "The dashed line is the threshold. Plan an inspection for a stream that climbs towards it. "
            "Only the highest streams are drawn: raise --metrics-streams if one that you need is absent.",
            THRESHOLDS,
            {"{{stream}}": RATIO},
        )
        .span(16)
        .height(10)
        .axis_soft_max(1.5)
        .scale_distribution(linear_up_to_one.linear_threshold(1))
        .thresholds(colours([(None, "transparent"), (1, "red")]))
        .thresholds_style(common.GraphThresholdsStyleConfig().mode(look.GraphThresholdsStyleMode.DASHED)),
        bars(
            "Highest scores",
            "The latest score, in thresholds. Inspect these machines first.",
            THRESHOLDS,
            {"{{stream}}": f"sort_desc(topk(10, {RATIO}))"},
            threshold,
        )
        .height(10)
        .max(1.5)
        .decimals(2),
        timeline(
            "Alert history",
            "If a stream alerts again and again, look for a cause that comes and goes, such as its load.",
            {"{{stream}}: {{kind}}": f"2 * {CRITICAL} or sgn({ALERTS})"},
        )
        .no_value("No alerts")
        .mappings(words({0: ("Just ended", "gray"), 1: ("Warning", "orange"), 2: ("Critical", "red")})),
    ]


def _plant() -> list[object]:
    outside = increase("sensor_samples_total", SHOWN, 'range!="within"')
    sampled = increase("sensor_samples_total", SHOWN)
    return [
        graph(
            "Alerts in the past hour",
            "Many at once usually have one cause, such as a change of product or a network fault. Look for it first.",
            "none",
            {"{{kind}}": f"round(sum by (kind) ({increase('alerts_total', 3600, FIRING)}))"},
        ),
        graph(
            "Alerts against the budget, past 6 hours",
            "The budget is the false alerts that the model expects. "
            "If alerts stay far above it and the machines are sound, retrain.",
            "none",
            {
                "alerts": f"round(sum({increase('alerts_total', 6 * 3600, FIRING, BY_SCORE)}))",
                "budget": f"sum({increase('alert_budget_total', 6 * 3600)})",
            },
        ),
        graph(
            "Streams by state",
            "skipped is outside --where, such as a stopped machine. If streams stay warming, their rows have gaps.",
            "none",
            {"{{state}}": f"sum by (state) ({series('streams')})"},
        ),
        bars(
            "Values outside the training range",
            "Over the time shown. If a sensor stays above 20% and the machines are sound, retrain on recent history.",
            "percentunit",
            {
                "{{sensor}}": f"sort_desc(topk(10, sum by (sensor) ({outside}) / (sum by (sensor) ({sampled}) > 0)))"
            },
            [(None, "green"), (0.05, "yellow"), (0.2, "red")],
        )
        .max(1)
        .decimals(1),
        graph(
            "Missing values",
            "If a sensor is missing from every row, it may have been renamed: map it with --field.",
            "suffix:/s",
            {"{{sensor}}": f"topk(10, sum by (sensor) ({rate('sensor_missing_values_total')}) > 0)"},
        ).no_value("None"),
        graph(
            "Scores of all rows",
            "In thresholds. If the median rises, the whole plant has moved away from its history: retrain.",
            THRESHOLDS,
            quantiles("score_ratio"),
        ),
    ]


def plant() -> dashboard.Dashboard:
    page = board("plant", "Which machines need attention, and which of their sensors.")
    page.with_variable(selector("stream", "Stream", "stream_score|stream_alert", chosen("job")))
    return arranged(page, {"Now": _now(), "Chosen streams": _scores(), "The whole plant": _plant()})
