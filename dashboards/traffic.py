"""Who talks to whom, and what crosses zones."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import Dashboard, VariableOption

from dashboards.boards import Panels, any_of, board
from dashboards.panels import figure, history, listing, matrix, trouble, verdict
from dashboards.queries import MOST_LINES, copied, or_no_zone, series, worst

_BYTES = "netcost_traffic_bytes_total"
_CHOSEN = 'source=~"$source", target=~"$target"'
_ZONES = "source_zone", "target_zone"
_GIB_A_MONTH = "730 * 3600 / 2^30"
_NO_ZONE = "Bytes to or from outside, or a node with no zone, do not count as crossing."


def traffic() -> Dashboard:
    price = (
        dashboard.TextBoxVariable("price")
        .id("price")
        .label("Price of a GiB across zones")
        .default_value("0")
        .current(VariableOption(text="0", value="0"))
    )
    return board(
        "Traffic",
        "Which workloads talk to which, and how much of that crosses zones.",
        variables=[any_of("source", _BYTES), any_of("target", _BYTES), price],
        rows={"Over the time range": _totals(), "Edges": _edges(), "Zones": _zones()},
    )


def _rate(by: str = "", window: str = "$__rate_interval") -> str:
    return f"sum by ({by}) (rate({_BYTES}{{{_CHOSEN}}}[{window}]))"


def _across(by: str = "", window: str = "$__rate_interval") -> str:
    """PromQL cannot compare two labels, so this lists the pairs of a zone with itself."""

    def rate(labels: str) -> str:
        return f"rate({_BYTES}{{{_CHOSEN}, {labels}}}[{window}])"

    zoned = rate('source_zone!="", via_zone="", target_zone!=""')
    within = copied(f"count by (source_zone) ({zoned})", "source_zone", to="target_zone")
    direct = f"{zoned} unless on (source_zone, target_zone) {within} or 0 * {zoned}"
    # A detour's bytes enter and leave its zone. `or` keeps both only if their labels differ.
    entering, leaving = (rate(f'via_zone!="", {end}!=""') for end in _ZONES)
    return f"sum by ({by}) ({direct} or {entering} or {copied(leaving, 'via_zone', to='from')})"


def _totals() -> Panels:
    month = f"{_across(window='$__range')} * {_GIB_A_MONTH}"
    hidden = f'count({_BYTES}{{source="(hidden)"}}) * 0 + 2'
    omitted = f"{series('traffic_edges_omitted', '')} > bool 0"
    return [
        figure(
            "All traffic",
            f"8 * {_rate(window='$__range')}",
            unit="bps",
            about="The mean of both directions, without netcost's own.",
        ),
        figure(
            "Share across zones",
            f"clamp_max({_across(window='$__range')} / {_rate(window='$__range')}, 1)",
            unit="percentunit",
            about=_NO_ZONE,
        ),
        figure("GiB a month across zones", month, about="If the mean rate held for 730 hours."),
        figure(
            "Cost a month",
            f"{month} * $price and on () vector($price) > 0",
            about="Give the price of a GiB at the top, with both zones' charges.",
        ).no_value("no price"),
        trouble(
            "Unseen nodes",
            series("traffic_unseen_nodes", ""),
            about="Their traffic is missing, wholly or in part. `netcost traffic` says why.",
        ),
        verdict(
            "Workloads' names",
            f"{omitted} or {hidden}",
            ["all shown", "small edges are (other)", "hidden: no token"],
            about="Names need a reader's token in Prometheus, and room in the series budget.",
        ),
    ]


def _edges() -> Panels:
    ends, legend = "source, target", "{{source}} → {{target}}"
    return [
        listing(
            "Costliest edges",
            f"topk({MOST_LINES}, {_across(ends, '$__range')} * {_GIB_A_MONTH} > 0)",
            labels=["source", "target"],
            value="GiB a month across zones",
            unit="none",
            about="The source opened the connections.",
            links_nodes=False,
        ),
        listing(
            "Busiest edges",
            f"topk({MOST_LINES}, 8 * {_rate(ends, '$__range')})",
            labels=["source", "target"],
            value="Mean rate",
            unit="bps",
            about="Within a zone or a node too.",
            links_nodes=False,
        ),
        history(
            "Across zones, by edge",
            {legend: worst(f"8 * {_across(ends)}")},
            unit="bps",
            about=f"The {MOST_LINES} with the highest peaks.",
        ),
        history(
            "All traffic, by edge",
            {legend: worst(f"8 * {_rate(ends)}")},
            unit="bps",
            about=f"The {MOST_LINES} with the highest peaks.",
        ),
    ]


def _zones() -> Panels:
    own = "sum(rate(netcost_traffic_own_bytes_total[$__rate_interval]))"
    return [
        matrix(
            "From zone to zone",
            or_no_zone(f"8 * {_rate(', '.join(_ZONES), '$__range')}", *_ZONES),
            ends=_ZONES,
            unit="bps",
            about="The mean rate of connections, in both directions.",
        ),
        history(
            "Over time",
            {
                "all": f"8 * {_rate()}",
                "across zones": f"8 * {_across()}",
                "netcost's own": f"8 * {own}",
            },
            unit="bps",
            about=_NO_ZONE,
        ).height(10),
    ]
