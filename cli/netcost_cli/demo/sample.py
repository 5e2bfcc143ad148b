"""The demo's sample pod, placed by the scheduler's own plugins on what was measured."""

from collections.abc import Iterator

from rich.text import Text

from netcost.formats.yaml import convert
from netcost.model import labels
from netcost.model.objects import Node, Pod
from netcost.model.snapshot import Snapshot
from netcost.model.units import format_duration
from netcost_cli.display.terminal import columns, plain
from netcost_scheduler.explanation import Explanation, Verdict, explain

_POD = "web"
_PEER = "database"
_PEER_NODE = "east-1"
_NODE_SIZE = {"cpu": "8", "memory": "32Gi"}


def place_sample(snapshot: Snapshot) -> Explanation:
    # The peer leaves no room beside it; otherwise its own node would win without a contest.
    peer = _pod(_PEER, cpu="7900m", node=_PEER_NODE)
    pod = _pod(_POD, cpu="250m", talks_with=_PEER)
    nodes = [_node(node.name) for node in snapshot.nodes]
    return explain(pod, nodes=nodes, pods=[peer], snapshot=snapshot)


def plan_document(placement: Explanation) -> dict[str, object]:
    chosen = next(iter(placement.best), None)
    application = {
        "name": _POD,
        "fits": chosen is not None,
        "reason": None if chosen else "every node was refused",
        "placements": {placement.pod: chosen} if chosen else {},
        "cost_seconds": placement.nodes[chosen].message_seconds if chosen else None,
        "pool": None,
        "scale_up": False,
        "evict": [],
    }
    return {"applications": [application]}


def placement_lines(placement: Explanation) -> Iterator[Text]:
    yield Text.assemble(
        (f"Where would the pod {_POD} go?", "bold"),
        (f" It talks with {_PEER}, which fills {_PEER_NODE}.", "dim"),
    )
    yield Text("Each of the scheduler's plugins gives a node up to 100 points.", "dim")
    yield Text()
    fitting = {name: v for name, v in placement.nodes.items() if v.refused is None}
    chosen = next(iter(placement.best), None)
    yield columns(
        ["NODE", "MESSAGE", "CPU", *placement.weights],
        (_row(name, verdict, chosen=name == chosen) for name, verdict in fitting.items()),
    )
    for name, verdict in placement.nodes.items():
        if verdict.refused:
            yield plain(f"{name}  {verdict.refused}", "dim")
    yield Text()
    yield from (plain(notice.message, "yellow") for notice in placement.notices)
    yield _conclusion(chosen, fitting) if chosen else Text("It fits nowhere.")


def _row(name: str, verdict: Verdict, *, chosen: bool) -> list[Text]:
    cells = [
        name,
        "?" if verdict.message_seconds is None else format_duration(verdict.message_seconds),
        "?" if verdict.cpu_ratio is None else f"{verdict.cpu_ratio:.0%}",
        *map(str, verdict.scores.values()),
    ]
    return [plain(cell, "bold green" if chosen else "") for cell in cells]


def _conclusion(chosen: str, fitting: dict[str, Verdict]) -> Text:
    times = {name: v.message_seconds for name, v in fitting.items() if v.message_seconds}
    sentence = Text.assemble(f"{_POD} goes to ", (chosen, "bold"), ", which scores best.")
    if chosen not in times or len(times) < 2:
        return sentence
    others = sorted(seconds for name, seconds in times.items() if name != chosen)
    here, nearest, farthest = map(format_duration, (times[chosen], others[0], others[-1]))
    return sentence + (
        f"\nA message to {_PEER} takes {here} from there, {nearest} to {farthest} elsewhere."
    )


def _pod(name: str, *, cpu: str, node: str = "", talks_with: str = "") -> Pod:
    manifest = {
        "metadata": {"name": name, "annotations": {labels.COMMUNICATION_WITH: talks_with}},
        "spec": {
            "nodeName": node,
            "containers": [{"name": name, "resources": {"requests": {"cpu": cpu}}}],
        },
    }
    return convert(manifest, Pod, origin=name)


def _node(name: str) -> Node:
    manifest = {"metadata": {"name": name}, "status": {"allocatable": _NODE_SIZE}}
    return convert(manifest, Node, origin=name)
