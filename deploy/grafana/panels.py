"""The look that both dashboards share."""

from collections.abc import Mapping, Sequence
from typing import Any

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import common as look
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = look.DataSourceRef(type_val="prometheus", uid="${source}")
SHOWN = "${__range_s}"
"""The seconds that the dashboard shows."""

Steps = Sequence[tuple[float | None, str]]
"""Each colour, and the value from which it applies."""


def chosen(label: str) -> str:
    """Match a selector's choice. In backticks nothing is special, and `:regex` escapes the rest."""
    return f"{label}=~`${{{label}:regex}}`"


def series(name: str, *matchers: str) -> str:
    return f"stream_detector_{name}{{{', '.join([chosen('job'), *matchers])}}}"


def rate(name: str, *matchers: str) -> str:
    return rate_of(series(name, *matchers))


def rate_of(counts: str) -> str:
    """With a scrape a minute, Grafana's interval may hold only one sample. The last two then give the rate."""
    return f"(rate({counts}[$__rate_interval]) or irate({counts}[3m]) and {counts})"


def increase(name: str, seconds: int | str, *matchers: str) -> str:
    """A younger worker's whole count is recent. `increase` alone would miss what came before its first scrape."""
    counts, age = series(name, *matchers), f"time() - process_start_time_seconds{{{chosen('job')}}}"
    return f"({counts} and on (job, instance, worker) {age} < {seconds} or increase({counts}[{seconds}s]))"


def quantile(name: str, share: float, seconds: int | None = None) -> str:
    buckets = increase(f"{name}_bucket", seconds) if seconds else rate(f"{name}_bucket")
    return f"histogram_quantile({share}, sum by (le) ({buckets}))"


def quantiles(name: str) -> dict[str, str]:
    return {"median": quantile(name, 0.5), "99th percentile": quantile(name, 0.99)}


def selector(label: str, title: str, metric: str, *matchers: str) -> dashboard.QueryVariable:
    """Offers no value with a backtick, which would end the string that `chosen` puts it in."""
    offered = ", ".join([*matchers, f'{label}!~"(?s:.*`.*)"'])
    return (
        dashboard.QueryVariable(label)
        .label(title)
        .datasource(SOURCE)
        .query(f'label_values({{__name__=~"stream_detector_({metric})", {offered}}}, {label})')
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value("(?s:.*)")
        .allow_custom_value(False)
        .current(model.VariableOption(text="All", value="$__all"))
    )


def board(name: str, description: str) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS)
    return (
        dashboard.Dashboard(f"stream-detector: {name}")
        .uid(f"stream-detector-{name}")
        .description(description)
        .tags(["stream-detector"])
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["stream-detector"]).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("source").label("Prometheus").type("prometheus"))
        .with_variable(selector("job", "Detector", "live"))
    )


def colours(steps: Steps) -> dashboard.ThresholdsConfig:
    thresholds = [model.Threshold(value, colour) for value, colour in steps]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(thresholds)


def words(meanings: Mapping[Any, tuple[str, str]]) -> list[model.ValueMapping]:
    """Show a text and a colour in place of each value."""
    results = {str(value): model.ValueMappingResult(*meaning) for value, meaning in meanings.items()}
    return [model.ValueMap(options=results)]


def _filled[Panel: (bargauge.Panel, stat.Panel, statetimeline.Panel, table.Panel, timeseries.Panel)](
    panel: Panel, title: str, advice: str, unit: str, queries: Mapping[str, str], now: bool
) -> Panel:
    for letter, (legend, expression) in zip("ABCDEF", queries.items(), strict=False):
        query = (
            prometheus.Dataquery().ref_id(letter).datasource(SOURCE).expr(expression).legend_format(legend)
        )
        if isinstance(panel, table.Panel):
            query.format(PromQueryFormat.TABLE)
        panel.with_target(query.instant() if now else query.range())
    return panel.title(title).description(advice).unit(unit).datasource(SOURCE)


def _last() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def figure(title: str, advice: str, unit: str, query: str, steps: Steps = ((None, "text"),)) -> stat.Panel:
    """The first step's colour also marks a figure without data, so it must not be green."""
    panel = stat.Panel().span(4).height(4).thresholds(colours(steps)).reduce_options(_last())
    return _filled(panel, title, advice, unit, {"": query}, now=True).no_value("No data")


def graph(title: str, advice: str, unit: str, queries: Mapping[str, str]) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode(look.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(look.TooltipDisplayMode.MULTI).sort(look.SortOrder.DESCENDING)
    panel = timeseries.Panel().span(8).height(8).min(0).legend(legend).tooltip(tooltip)
    return _filled(panel, title, advice, unit, queries, now=False)


def bars(title: str, advice: str, unit: str, queries: Mapping[str, str], steps: Steps) -> bargauge.Panel:
    panel = bargauge.Panel().span(8).height(8).min(0).thresholds(colours(steps)).reduce_options(_last())
    panel.orientation(look.VizOrientation.HORIZONTAL).display_mode(look.BarGaugeDisplayMode.BASIC)
    panel.display_name("${__series.name}")  # or a lone bar would lose its name
    return _filled(panel, title, advice, unit, queries, now=True)


def timeline(title: str, advice: str, queries: Mapping[str, str]) -> statetimeline.Panel:
    panel = statetimeline.Panel().span(24).height(8).merge_values(True).show_value(look.VisibilityMode.NEVER)
    panel.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("red"))
    return _filled(panel, title, advice, "none", queries, now=False)


def listing(title: str, advice: str, unit: str, query: str, headings: Mapping[str, str]) -> table.Panel:
    """`headings` names the labels to show, in order; the number is the label `Value`."""
    columns = {
        "excludeByName": dict.fromkeys(sorted({"Time", "Value"} - headings.keys()), True),
        "indexByName": {label: index for index, label in enumerate(headings)},
        "renameByName": headings,
    }
    panel = table.Panel().span(12).height(8)
    panel.with_transformation(model.DataTransformerConfig(id_val="organize", options=columns))
    return _filled(panel, title, advice, unit, {"": query}, now=True)


def arranged(page: dashboard.Dashboard, rows: Mapping[str, Sequence[Any]]) -> dashboard.Dashboard:
    for title, panels in rows.items():
        page.with_row(dashboard.Row(title))
        for panel in panels:
            page.with_panel(panel)
    return page
