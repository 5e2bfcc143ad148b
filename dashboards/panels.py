"""The kinds of panel that the dashboards are made of. All come with Grafana."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    BigValueGraphMode,
    LegendDisplayMode,
    LegendPlacement,
    SortOrder,
    TooltipDisplayMode,
    VisibilityMode,
)
from grafana_foundation_sdk.models.dashboard import (
    DashboardSpecialValueMapOptions,
    DataSourceRef,
    DataTransformerConfig,
    DynamicConfigValue,
    FieldColorModeId,
    MatcherConfig,
    SpecialValueMap,
    SpecialValueMatch,
    ValueMap,
    ValueMappingResult,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATA_SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
UNREACHABLE = -1
"""The value that a matrix shows as a word. Nothing that is measured is negative."""


def figure(title: str, query: str, *, unit: str, description: str) -> stat.Panel:
    """One number, as it is now."""
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(DATA_SOURCE)
        .with_target(_query(query).instant())
        .unit(unit)
        .no_value("unknown")
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_mode(BigValueColorMode.NONE)
        .graph_mode(BigValueGraphMode.NONE)
        .span(4)
        .height(3)
    )


def matrix(
    title: str, query: str, *, unit: str, description: str, more_is_better: bool = False
) -> table.Panel:
    """A heat map of series with `source` and `target` labels. Blue is best."""
    grouping = {
        "rowField": "source",
        "columnField": "target",
        "valueField": "Value",
        "emptyValue": "null",
    }
    colours = (
        FieldColorModeId.CONTINUOUS_YL_BL
        if more_is_better
        else FieldColorModeId.CONTINUOUS_BL_YL_RD
    )
    unreachable = ValueMappingResult(text="unreachable", color="dark-purple")
    return (
        table.Panel()
        .title(title)
        .description(f"{description} Rows are sources, columns targets; blank is not measured.")
        .datasource(DATA_SOURCE)
        .with_target(_query(query).instant().format(PromQueryFormat.TABLE))
        .with_transformation(DataTransformerConfig("groupingToMatrix", options=grouping))
        .unit(unit)
        .min(0)
        .color_scheme(dashboard.FieldColor().mode(colours))
        .mappings([ValueMap(options={str(UNREACHABLE): unreachable}), _blank()])
        .with_override(
            MatcherConfig("byRegexp", r"/^(?!source\\target$)/"),
            [
                DynamicConfigValue("custom.cellOptions", {"type": "color-background"}),
                DynamicConfigValue("custom.minWidth", 90),
            ],
        )
        .span(12)
        .height(10)
    )


def history(
    title: str, query: str, *, legend: str, unit: str, description: str
) -> timeseries.Panel:
    """Lines over time. A gap stays a gap: it means that nothing was measured."""
    return (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(DATA_SOURCE)
        .with_target(_query(query).range().legend_format(legend))
        .unit(unit)
        .min(0)
        .span_nulls(False)
        .show_points(VisibilityMode.NEVER)
        .legend(
            common.VizLegendOptions()
            .show_legend(True)
            .display_mode(LegendDisplayMode.TABLE)
            .placement(LegendPlacement.RIGHT)
            .calcs(["last", "max"])
        )
        .tooltip(
            common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI).sort(SortOrder.DESCENDING)
        )
        .span(12)
        .height(8)
    )


def _query(promql: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(promql).ref_id("A")


def _blank() -> SpecialValueMap:
    """Without it, an empty cell takes the colour of zero, which is the best."""
    nothing = ValueMappingResult(text=" ", color="transparent")
    return SpecialValueMap(
        options=DashboardSpecialValueMapOptions(match=SpecialValueMatch.NULL, result=nothing)
    )
