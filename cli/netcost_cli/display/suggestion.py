"""What `netcost suggest` found, for people and for scripts."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from netcost.model.labels import SCHEDULE
from netcost.model.units import format_duration, format_rate
from netcost_cli.display.redundancy import redundancy_document, redundancy_table
from netcost_cli.display.terminal import columns, counted, plain
from netcost_cli.display.traffic import amount
from netcost_cli.inputs.running import ENVIRONMENT, FILE, MEASURED, QUERY
from netcost_cli.options.money import gib_a_month
from netcost_scheduler.events import some
from netcost_scheduler.offline.suggest.calls import Call
from netcost_scheduler.offline.suggest.figures import EdgeFigures, Figures, known
from netcost_scheduler.offline.suggest.routing import Route
from netcost_scheduler.offline.suggest.suggestion import Suggestion

_Amounts = dict[str, float | None]

_EDGES_SHOWN = 30
_UNKNOWN = "-"
_NO_GAIN = "There is no clear gain"
_SAVED = ("A CALL", "GIB A MONTH", "COST A MONTH")
_NO_FIGURES = EdgeFigures(math.nan, math.nan)
_ORIGINS = {
    ENVIRONMENT: "the Service names in the containers' environment and arguments",
    FILE: "the CSV file",
    MEASURED: "the traffic that netcost counted",
    QUERY: "your PromQL",
}


def suggestion_document(
    suggestion: Suggestion, origin: str, patches: Path | None, price: float | None
) -> dict[str, object]:
    return {
        "namespace": suggestion.namespace,
        "edges_from": origin,
        "weighted": suggestion.calls.are_weighted,
        "requests_estimated": suggestion.calls.counted is not None,
        "present": _totals(suggestion.present, price),
        "reachable": suggestion.reachable and _totals(suggestion.reachable, price),
        "gain_ratio": suggestion.gain,
        "gains": suggestion.reachable and _gains(suggestion, suggestion.reachable, price),
        "reason": suggestion.refusal,
        "routing": [
            {"service": key, "traffic_distribution": value}
            for key, value in suggestion.routing.values.items()
        ],
        "needs_placement": suggestion.needs_placement,
        "held_back": suggestion.routing.held_back,
        "restarts": suggestion.restarts,
        "needs_label": suggestion.needs_label,
        "edges": [_edge(*found) for found in _most_expensive_first(suggestion)],
        "workloads": [
            {
                "kind": change.manifest.workload.kind,
                "name": change.manifest.party.name,
                "present": dict(change.present),
                "reachable": dict(change.planned),
            }
            for change in suggestion.changes
        ],
        "left_alone": suggestion.left_alone,
        "without_edges": suggestion.without_edges,
        "redundancy": redundancy_document(suggestion.redundancy),
        "patches": patches and str(patches),
        "notices": [event._asdict() for event in suggestion.events],
    }


def print_suggestion(
    console: Console, suggestion: Suggestion, origin: str, patches: Path | None, price: float | None
) -> None:
    console.print(Text("\n\n").join(_paragraphs(suggestion, origin, patches, price)))


def _totals(figures: Figures, price: float | None) -> dict[str, float | None]:
    return {
        "cost_seconds": figures.seconds,
        "cross_zone_requests_ratio": figures.cross_zone_requests_ratio,
        "cross_zone_bytes_ratio": figures.cross_zone_bytes_ratio,
        "cross_zone_bytes_per_second": figures.cross_zone_bytes_per_second,
        **_amounts(figures.call_seconds, figures.steady_cross_zone_bytes_per_second, price),
    }


def _amounts(seconds: float | None, across: float | None, price: float | None) -> _Amounts:
    gib = across and gib_a_month(across)
    cost = {} if price is None else {"cross_zone_cost_per_month": gib and gib * price}
    return {"call_seconds": seconds, "cross_zone_gib_per_month": gib, **cost}


def _gains(suggestion: Suggestion, reachable: Figures, price: float | None) -> dict[str, _Amounts]:
    def saved(before: Figures, after: Figures) -> _Amounts:
        pairs = (
            (before.call_seconds, after.call_seconds),
            (before.steady_cross_zone_bytes_per_second, after.steady_cross_zone_bytes_per_second),
        )
        seconds, across = (None if a is None or b is None else a - b for a, b in pairs)
        return _amounts(seconds, across, price)

    return {
        "routing": saved(suggestion.present, suggestion.routed),
        "placement": saved(suggestion.routed, reachable),
    }


def _edge(call: Call, present: EdgeFigures, reachable: EdgeFigures) -> dict[str, object]:
    return {
        "source": "/".join(call.flow.source),
        "target": "/".join(call.flow.target),
        "requests_per_second": call.flow.requests_per_second,
        "bytes_per_second": call.flow.bytes_per_second,
        "present_cost_seconds": known(present.seconds),
        "reachable_cost_seconds": known(reachable.seconds),
        "present_cross_zone_bytes_per_second": present.cross_zone_bytes_per_second(call),
        "reachable_cross_zone_bytes_per_second": reachable.cross_zone_bytes_per_second(call),
    }


def _most_expensive_first(suggestion: Suggestion) -> list[tuple[Call, EdgeFigures, EdgeFigures]]:
    """One with no cost is on a link that is down or unknown, and comes first."""
    calls = suggestion.calls.edges
    after = suggestion.reachable.edges if suggestion.reachable else [_NO_FIGURES] * len(calls)
    rows = zip(calls, suggestion.present.edges, after, strict=True)
    return sorted(
        rows, key=lambda row: -math.inf if math.isnan(row[1].seconds) else -row[1].seconds
    )


def _paragraphs(
    suggestion: Suggestion, origin: str, patches: Path | None, price: float | None
) -> Iterator[Text]:
    source = _ORIGINS.get(origin, f"the metrics of {origin}")
    found = f"{suggestion.namespace} has {counted(len(suggestion.calls.edges), 'edge')}"
    lines = [plain(f"{found}, from {source}.", "bold")]
    if suggestion.calls.edges and not suggestion.calls.are_weighted:
        lines.append(plain("They are unweighted: each counts as one request a second.", "yellow"))
    if suggestion.calls.counted:
        lines.append(plain("Requests are estimated from packets, and so is the network time."))
    if names := suggestion.without_edges:
        have = f"{counted(len(names), 'workload')} {'has' if len(names) == 1 else 'have'}"
        lines.append(plain(f"{have} no edge: {some(names)}.", "yellow"))
    yield Text("\n").join(lines)
    if suggestion.calls.edges:
        yield from _figures(suggestion, price)
    yield from _routing(suggestion, price)
    if changes := suggestion.changes:
        rows = ((c.manifest.party.name, _nodes(c.present), _nodes(c.planned)) for c in changes)
        yield columns(["WORKLOAD", "NOW", "PLANNED"], rows)
    if suggestion.redundancy:
        yield redundancy_table(suggestion.redundancy)
    if suggestion.left_alone:
        yield columns(["LEFT ALONE", "WHY"], suggestion.left_alone.items())
    if events := suggestion.events:
        yield Text("\n").join(plain(f"{n.reason}: {n.message}", "yellow") for n in events)
    yield _next_step(suggestion, patches)


def _figures(suggestion: Suggestion, price: float | None) -> Iterator[Text]:
    yield columns(["", "NOW", "REACHABLE"], _total_rows(suggestion, price))
    if suggestion.reachable and (suggestion.has_patches or suggestion.changes):
        yield _gain_table(suggestion, suggestion.reachable, price)
    requests = "EST. REQUESTS" if suggestion.calls.counted else "REQUESTS"
    header = ["MOST EXPENSIVE EDGES", requests, "RATE", "CROSS-ZONE", "NOW", "REACHABLE"]
    yield columns(header, _edge_rows(suggestion))
    if (more := len(suggestion.calls.edges) - _EDGES_SHOWN) > 0:
        yield plain(f"`-o json` lists {more:,} more.")


def _total_rows(suggestion: Suggestion, price: float | None) -> Iterator[Sequence[str]]:
    present = _totals(suggestion.present, price)
    reachable = _totals(suggestion.reachable, price) if suggestion.reachable else {}
    before, after = (_duration(totals.get("cost_seconds")) for totals in (present, reachable))
    if gain := suggestion.gain:
        after += f" ({abs(gain):.0%} {'less' if gain > 0 else 'more'})"
    yield "Network time a second", before, after
    yield "  a call", *(_duration(totals.get("call_seconds")) for totals in (present, reachable))
    for what in ("requests", "bytes"):
        shares = [totals.get(f"cross_zone_{what}_ratio") for totals in (present, reachable)]
        if what == "requests" or shares[0] is not None:
            yield f"{what.title()} across zones", *map(_share, shares)
    for title, key, places in ("  GiB", "gib", 1), ("  Cost", "cost", 2):
        now, then = (totals.get(f"cross_zone_{key}_per_month") for totals in (present, reachable))
        if now is not None:
            after = _UNKNOWN if then is None else amount(then, places)
            yield f"{title} a month", amount(now, places), after


def _gain_table(suggestion: Suggestion, reachable: Figures, price: float | None) -> Text:
    routing, placement = map(_saved, _gains(suggestion, reachable, price).values())
    rows = [("Routing", *routing, "0"), ("Placement adds", *placement, f"{suggestion.restarts:,}")]
    return columns(["SAVED BY", *_SAVED[: len(routing)], "RESTARTS"], rows)


def _saved(amounts: _Amounts) -> list[str]:
    """What is lost has a minus sign."""
    cells = []
    for value, places in zip(amounts.values(), (None, 1, 2), strict=False):
        size = value and round(abs(value), 9)
        sign = "-" if size and value and value < 0 else ""
        cells.append(sign + (amount(size, places) if places else _duration(size)))
    return cells


def _routing(suggestion: Suggestion, price: float | None) -> Iterator[Text]:
    def name(key: str) -> str:
        return key.partition("/")[2]

    names = defaultdict[Route, list[str]](list)
    for key, route in suggestion.routing.advised.items():
        names[route].append(name(key))
    if names:
        rows = [
            (", ".join(services), value, *_saved(_amounts(seconds, across, price)))
            for (value, _, seconds, across), services in names.items()
        ]
        yield columns(
            ["SERVICE", "TRAFFIC DISTRIBUTION", "SAVES A CALL", *_SAVED[1:]][: len(rows[0])], rows
        )
        if suggestion.calls.counted:
            yield plain("A Service's saving counts all callers, also those outside the namespace.")
        if not (suggestion.changes or suggestion.needs_label):
            yield plain("Rollouts can leave zones uneven. `netcost doctor` names an overload.")
    for header, reasons in (
        (["SAFE ONLY WITH PLACEMENT", "UNTIL THE ROLLOUT ENDS"], suggestion.needs_placement),
        (["ROUTING HELD BACK", "WHY"], suggestion.routing.held_back),
    ):
        if reasons:
            yield columns(header, ((name(key), why) for key, why in reasons.items()))


def _edge_rows(suggestion: Suggestion) -> Iterator[Sequence[str]]:
    for call, *figures in _most_expensive_first(suggestion)[:_EDGES_SHOWN]:
        rate, volume = call.flow.requests_per_second, call.flow.bytes_per_second
        yield (
            " -> ".join(end.title(suggestion.namespace) for end in call.flow[:2]),
            _UNKNOWN if rate is None else f"{float(f'{rate:.3g}'):,.10g}/s",
            _UNKNOWN if volume is None else format_rate(volume),
            " -> ".join(_share(known(each.cross_zone_ratio)) for each in figures),
            *(_duration(known(each.seconds)) for each in figures),
        )


def _next_step(suggestion: Suggestion, patches: Path | None) -> Text:
    if suggestion.refusal:
        return plain(f"There is no plan: {suggestion.refusal}", "bold red")
    # Manifests that name no namespace would otherwise start a second copy in the context's.
    where, lines = ["-n", suggestion.namespace], []
    if patches:
        arguments = shlex.join([*where, "-k", str(patches)])
        effect = "restart the workloads" if suggestion.patched else "route; no pod restarts"
        lines = [
            plain("The cluster is unchanged. To see what the patches change:"),
            plain(f"kubectl diff {arguments}", "bold"),
            plain(f"To {effect}:"),
            plain(f"kubectl apply {arguments}", "bold"),
        ]
    elif suggestion.has_patches:
        lines = [plain("The cluster is unchanged. Add --patches FOLDER to write the patches.")]
    if suggestion.needs_label:
        label = ["kubectl", "label", "namespace", suggestion.namespace, f"{SCHEDULE}=true"]
        lines += [
            plain("To keep zones even in rollouts and scale-downs, with no restart now:"),
            plain(shlex.join(label), "bold"),
        ]
    if waiting := [change.manifest for change in suggestion.changes if not change.is_patched]:
        names = (f"{each.workload.kind.lower()}/{each.party.name}" for each in waiting)
        lines += [
            plain("These need no patch, and move with their next rollout. To start that now:"),
            plain(shlex.join(["kubectl", "rollout", "restart", *where, *names]), "bold"),
        ]
    why = "Routing shows once callers reconnect" if suggestion.needs_reconnects else _NO_GAIN
    nothing = f"{why}, so there are no patches. The cluster is unchanged."
    return Text("\n").join(lines or [plain(nothing, "bold")])


def _share(ratio: float | None) -> str:
    return _UNKNOWN if ratio is None else f"{ratio:.0%}"


def _duration(seconds: float | None) -> str:
    return _UNKNOWN if seconds is None else format_duration(seconds) if seconds else "0"


def _nodes(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{node} x{n}" if n > 1 else node for node, n in sorted(counts.items()))
