"""setpodnet-scheduler's dialect: `communication-with`, `latency-<peer>` and `bandwidth-<peer>`."""

import math
import re
from collections.abc import Mapping

from netcost.model.labels import COMMUNICATION_WITH
from netcost_scheduler.applications.model import MAX_PEERS, Declaration, Peer
from netcost_scheduler.notices import Notice, Reason

WEIGHT_PREFIXES = ("latency-", "bandwidth-")
_LOWEST, _HIGHEST = 1.0, 10.0


def parse(annotations: Mapping[str, str]) -> Declaration:
    if COMMUNICATION_WITH not in annotations:
        return Declaration()
    names = dict.fromkeys(re.findall(r"[^,\s]+", annotations[COMMUNICATION_WITH]))
    problems = [
        f"`{key}`: its peer is not in `{COMMUNICATION_WITH}`; ignored"
        for key in annotations
        if key.startswith(WEIGHT_PREFIXES) and key.partition("-")[2] not in names
    ]
    if len(names) > MAX_PEERS:
        problems.append(f"`{COMMUNICATION_WITH}`: only the first {MAX_PEERS} peers were used")

    def weight(key: str) -> float:
        text = annotations.get(key, "1")
        given = _number(text)
        used = _LOWEST if math.isnan(given) else min(max(given, _LOWEST), _HIGHEST)
        if used != given:
            problems.append(f"`{key}`: {text[:40]!r} is not a number from 1 to 10; used {used:g}")
        return used

    peers = tuple(
        Peer(
            annotation=COMMUNICATION_WITH,
            title=name,
            name=name,
            latency_weight=weight(f"latency-{name}"),
            bandwidth_weight=weight(f"bandwidth-{name}"),
        )
        for name in list(names)[:MAX_PEERS]
    )
    notices = (Notice(Reason.INVALID_ANNOTATION, problem) for problem in problems)
    return Declaration(peers, tuple(notices))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
