"""The overview: the matrix, and each node's load."""

from grafana_foundation_sdk.builders import dashboard, stat, table, timeseries
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

from dashboards.panels import DATA_SOURCE, UNREACHABLE, figure, history, matrix

_MOST_LINES = 20


def overview() -> dashboard.Dashboard:
    board = (
        dashboard.Dashboard("netcost / Overview")
        .uid("netcost-overview")
        .description("What it costs for nodes to talk to each other, and how busy they are.")
        .tags(["netcost"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(_choice("zone", "Zone", "netcost_node_info", everything=".*"))
        # With no value for "All", Grafana lists the options, so that the zone narrows the nodes.
        .with_variable(_choice("node", "Node", 'netcost_node_info{zone=~"$zone"}'))
    )
    for title, panels in (("Now", _figures()), ("Links", _links()), ("Node load", _loads())):
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    return board


def _choice(label: str, title: str, series: str, everything: str = "") -> dashboard.QueryVariable:
    variable = (
        dashboard.QueryVariable(label)
        .label(title)
        .datasource(DATA_SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .current(VariableOption(text="All", value="$__all"))
    )
    return variable.all_value(everything) if everything else variable


def _of_links(name: str) -> str:
    """Aggregated, so that a restarted exporter's new `instance` label makes no second series."""
    return f'max by (source, target) (netcost_link_{name}{{source=~"$node", target=~"$node"}})'


def _of_nodes(name: str, by: str = "node") -> str:
    return f'max by ({by}) (netcost_{name}{{node=~"$node"}})'


def _figures() -> list[stat.Panel]:
    return [
        figure(
            "Nodes",
            f"count({_of_nodes('node_info')})",
            unit="none",
            description="The nodes that the exporter knows, measured or not.",
        ),
        figure(
            "Unreachable links",
            f"sum(1 - {_of_links('up')})",
            unit="none",
            description="Each direction counts as one link.",
        ),
        figure(
            "Median cost",
            f"quantile(0.5, {_of_links('cost_seconds')})",
            unit="s",
            description="What a typical message and its answer take on a typical link.",
        ),
        figure(
            "Longest round trip",
            f"max({_of_links('rtt_seconds')})",
            unit="s",
            description="Of all measured links.",
        ),
        figure(
            "Lowest bandwidth",
            f"8 * min({_of_links('bandwidth_bytes_per_second')})",
            unit="bps",
            description="Of all measured links.",
        ),
        figure(
            "Busiest CPU",
            f"max({_of_nodes('node_cpu_utilization_ratio')})",
            unit="percentunit",
            description="The utilisation of the busiest node.",
        ),
    ]


def _links() -> list[table.Panel | timeseries.Panel]:
    def cells(values: str) -> str:
        return f"({_of_links('up')} == 0) + {UNREACHABLE} or {values}"

    def worst(title: str, name: str, description: str) -> timeseries.Panel:
        query = f"topk({_MOST_LINES}, {_of_links(name)})"
        legend = "{{source}} to {{target}}"
        return history(title, query, legend=legend, unit="s", description=description)

    return [
        matrix(
            "Cost",
            cells(_of_links("cost_seconds")),
            unit="s",
            description="What a typical message and its answer take, given the target's load.",
        ),
        matrix(
            "Round trip",
            cells(_of_links("rtt_seconds")),
            unit="s",
            description="Of small packets, by the kernel's timestamps.",
        ),
        matrix(
            "Bandwidth",
            cells(f"8 * {_of_links('bandwidth_bytes_per_second')}"),
            unit="bps",
            description="The rate at which the target received in the last test.",
            more_is_better=True,
        ),
        matrix(
            "Loss",
            cells(_of_links("loss_ratio")),
            unit="percentunit",
            description="The share of packets that got no answer.",
        ).max(0.1),
        worst("Dearest links", "cost_seconds", f"The {_MOST_LINES} highest costs."),
        worst("Jitter", "jitter_seconds", f"The {_MOST_LINES} least steady round trips."),
    ]


def _loads() -> list[timeseries.Panel]:
    def busiest(title: str, ratio: str, legend: str, description: str) -> timeseries.Panel:
        return history(
            title,
            f"topk({_MOST_LINES}, {ratio})",
            legend=legend,
            unit="percentunit",
            description=f"{description} Shows the {_MOST_LINES} highest.",
        ).max(1)

    def of_gpus(name: str) -> str:
        return _of_nodes(f"gpu_{name}", by="node, gpu")

    node, gpu = "{{node}}", "{{node}} {{gpu}}"
    gpu_memory = f"{of_gpus('memory_used_bytes')} / {of_gpus('memory_total_bytes')}"
    return [
        busiest("CPU", _of_nodes("node_cpu_utilization_ratio"), node, "Of the whole node."),
        busiest("Memory", _of_nodes("node_memory_utilization_ratio"), node, "Of the whole node."),
        busiest("GPU", of_gpus("utilization_ratio"), gpu, "A GPU that cannot be read has no line."),
        busiest("GPU memory", gpu_memory, gpu, "The share in use."),
    ]
