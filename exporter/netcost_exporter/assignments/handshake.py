"""Leads two probes through one bandwidth test."""

import secrets

from netcost.model.protocol import Fetch, Serve, TaskStatus
from netcost_exporter.assignments.peers import address_between
from netcost_exporter.assignments.rounds import BandwidthTest
from netcost_exporter.sessions import Session

_LISTEN_SECONDS = 3.0
_FETCH_GRACE_SECONDS = 4.0


async def conduct(test: BandwidthTest, *, cap_bytes_per_second: float | None) -> TaskStatus:
    """The sender listens first; then the receiver fetches, and says what it got."""
    test_id = secrets.token_hex(8)
    sender, receiver = test.source.session, test.target.session
    address = address_between(test.target, test.source)
    if not (sender and receiver and address and sender.bandwidth_port):
        return TaskStatus(id=test_id, state="failed", error="a probe left", transferred_bytes=0)
    fetch_seconds = test.seconds + 5 * test.rtt_seconds + _FETCH_GRACE_SECONDS
    serve = Serve(id=test_id, address=address, seconds=_LISTEN_SECONDS + fetch_seconds)
    fetch = Fetch(
        id=test_id,
        address=address,
        port=sender.bandwidth_port,
        seconds=test.seconds,
        max_bytes=test.max_bytes,
        rtt_seconds=test.rtt_seconds,
        cap_bytes_per_second=cap_bytes_per_second,
    )
    try:
        status = await _ask(sender, serve, _LISTEN_SECONDS)
        if status.state != "listening":
            return TaskStatus(id=test_id, state="failed", error=status.error, transferred_bytes=0)
        return await _ask(receiver, fetch, fetch_seconds)
    finally:
        for session in sender, receiver:
            session.task = None
            session.revise_work()


async def _ask(session: Session, task: Serve | Fetch, seconds: float) -> TaskStatus:
    def answer() -> TaskStatus | None:
        status = session.report.task
        return status if status and status.id == task.id else None

    session.task = task
    session.revise_work()
    await session.wait_until(answer, seconds)
    silence = f"the probe of {session.node} did not answer"
    return answer() or TaskStatus(id=task.id, state="failed", error=silence)
