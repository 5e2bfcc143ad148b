"""The planner's decisions, for people and for scripts."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.console import Console
from rich.text import Text

from netcost.model.inventory import Inventory
from netcost.model.phrases import abridged
from netcost.model.units import format_duration
from netcost_cli.display.move import move_document, move_paragraphs
from netcost_cli.display.redundancy import redundancy_document, redundancy_table
from netcost_cli.display.terminal import columns, counted, plain
from netcost_scheduler.cache.survivors import Redundancy
from netcost_scheduler.events import some
from netcost_scheduler.offline.redundancy import redundancy_of
from netcost_scheduler.planner.decision import Decision
from netcost_scheduler.planner.rebalance.move import Move

_EDGES_SHOWN = 5


def plan_document(
    decisions: Sequence[Decision],
    moves: Sequence[Move | None] = (),
    cluster: Inventory | None = None,
) -> dict[str, object]:
    """`moves` has one for each decision, or is empty. `cluster` is what runs now."""
    entries = (
        _entry(d) | {"move": m and move_document(m), "redundancy": redundancy_document(r or {})}
        for d, m, r in zip_longest(decisions, moves, _redundancy(decisions, moves, cluster))
    )
    return {"applications": list(entries)}


def print_plan(
    console: Console,
    decisions: Sequence[Decision],
    moves: Sequence[Move | None] = (),
    cluster: Inventory | None = None,
) -> None:
    paragraphs: list[Text] = []
    redundancy = _redundancy(decisions, moves, cluster)
    for decision, move, left in zip_longest(decisions, moves, redundancy):
        paragraphs += (*_paragraphs(decision, left), *(move_paragraphs(move) if move else ()))
    console.print(Text("\n\n").join(paragraphs))


def _redundancy(
    decisions: Sequence[Decision], moves: Sequence[Move | None], cluster: Inventory | None
) -> list[Redundancy]:
    """After the moves that the scheduler would make."""
    made = (move.placements for move in moves if move and not move.obstacle)
    moved = {key: node for placements in made for key, node in placements.items()}
    return [] if cluster is None else redundancy_of(decisions, cluster, moved)


def _entry(decision: Decision) -> dict[str, object]:
    slowest = decision.slowest_link
    return {
        "kind": decision.application.kind,
        "name": decision.application.name,
        "namespace": decision.application.namespace,
        "fits": decision.fits,
        "code": decision.code,
        "reason": decision.refusal,
        "placements": decision.placements,
        "running": decision.running,
        "unplaced": decision.unplaced,
        "start_order": decision.start_order,
        "cost_seconds": decision.seconds,
        "baseline_cost_seconds": decision.blind_seconds,
        "edges": [
            {"source": source, "target": target, "cost_seconds": None if math.isnan(cost) else cost}
            for source, target, cost in decision.edges
        ],
        "has_measured_peers": decision.has_measured_peers,
        "pattern": decision.application.pattern,
        "slowest_link": slowest and {"nodes": slowest[:2], "cost_seconds": slowest.seconds},
        "pool": decision.pool,
        "scale_up": decision.scale_up,
        "evict": decision.evict,
        "notices": [event._asdict() | {"pods": pods} for event, pods in decision.events.items()],
    }


def _paragraphs(decision: Decision, redundancy: Redundancy | None) -> Iterator[Text]:
    name = f"{decision.application.namespace}/{decision.application.name}"
    if decision.refusal:
        verdict = ("fit yet", "yellow") if decision.scale_up else ("fit", "red")
        title = plain(f"{name} does not {verdict[0]}.", f"bold {verdict[1]}")
        yield Text("\n").join([title, plain(decision.refusal)])
    else:
        where = f" in the pool {decision.pool}" if decision.pool else ""
        outcome, style = ("does not fit in full", " red") if decision.unplaced else ("fits", "")
        yield plain(f"{name} {outcome}{where}: {_tally(decision)}.", f"bold{style}")
        yield columns(["POD", "NODE", "START"], _pod_rows(decision))
        yield from _making_room(decision)
    if decision.unplaced:
        yield columns(
            ["UNPLACED", "WHY"], [(_name(k), why) for k, why in decision.unplaced.items()]
        )
    if redundancy and decision.fits:
        yield redundancy_table(redundancy)
    if decision.seconds is not None and decision.edges:
        if decision.seconds:
            yield columns(
                ["MOST EXPENSIVE EDGES", "COST", "SHARE"], _edge_rows(decision, decision.seconds)
            )
        yield plain(_comparison(decision.seconds, decision.blind_seconds))
        if decision.has_measured_peers:
            yield plain("Pods that declare no peers have theirs from measured traffic.")
    if slowest := decision.slowest_link:
        yield plain(
            f"Its slowest link ({decision.application.pattern}) is between {slowest.source} and "
            f"{slowest.target}: {format_duration(slowest.seconds)} a message."
        )
    if decision.events:
        yield Text("\n").join(
            plain(f"{event.reason} ({_some(pods)}): {event.message}", "yellow")
            for event, pods in decision.events.items()
        )


def _making_room(decision: Decision) -> Iterator[Text]:
    if decision.evict:
        title = f"EVICTS {counted(len(decision.evict), 'pod').upper()}"
        yield columns([title], [[plain(key, "yellow")] for key in decision.evict])
    if decision.awaited:
        yield plain(f"It waits for {some(decision.awaited)} to terminate.")
    if decision.scale_up:
        yield plain(f"The pool {decision.pool} has to grow for the rest.", "yellow")


def _tally(decision: Decision) -> str:
    placed, nodes = len(decision.placements), len(set(decision.placements.values()))
    parts = [f"{counted(placed, 'pod')} on {counted(nodes, 'node')}"] if placed else []
    parts += [f"{len(decision.running):,} already running"] if decision.running else []
    parts += [f"{len(decision.unplaced):,} more with no node"] if decision.unplaced else []
    return ", ".join(parts)


def _pod_rows(decision: Decision) -> Iterator[Sequence[str | Text]]:
    for key, node in decision.running.items():
        yield [plain(cell, "dim") for cell in (_name(key), node, "running")]
    steps = {key: at for at, step in enumerate(decision.start_order, start=1) for key in step}
    for key in sorted(decision.placements, key=steps.__getitem__):
        yield _name(key), decision.placements[key], str(steps[key])


def _edge_rows(decision: Decision, total: float) -> Iterator[Sequence[str]]:
    for source, target, seconds in decision.edges[:_EDGES_SHOWN]:
        if seconds:
            yield f"{source} -> {target}", format_duration(seconds), f"{seconds / total:.0%}"


def _comparison(seconds: float, blind: float | None) -> str:
    cost = f"All edges cost {format_duration(seconds)}" if seconds else "The edges cost nothing"
    if not blind:
        return f"{cost}."
    gain = 1 - seconds / blind
    change = f"{abs(gain):.0%} {'less' if gain >= 0 else 'more'}"
    line = f"{cost}: {change} than the {format_duration(blind)} of a network-blind spread."
    others = "Load, redundancy and preferences count too: `netcost explain` scores each node."
    return f"{line}\n{others}" if round(gain, 2) < 0 else line


def _some(keys: Sequence[str]) -> str:
    return abridged([_name(key) for key in keys], 1)


def _name(key: str) -> str:
    return key.partition("/")[2]
