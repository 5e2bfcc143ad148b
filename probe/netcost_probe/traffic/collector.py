"""The collector's life: read the counters, hide what is outside the cluster, report.

Readings come every 10 to 30 s. An outage of the exporter loses no bytes.
"""

import asyncio
import heapq
import itertools
import logging
import secrets
import time
from collections.abc import Iterable
from contextlib import closing, suppress

from msgspec.structs import replace

from netcost.errors import NetcostError
from netcost.model.traffic_protocol import (
    MOST_ADDRESSES,
    MOST_COUNTS,
    OUTSIDE,
    CollectorAnswer,
    CollectorCall,
    TrafficReading,
    bucket_of,
)
from netcost_probe.agent import pauses
from netcost_probe.client import ProbeClient
from netcost_probe.traffic import host
from netcost_probe.traffic.meter import Meter, RawReading
from netcost_probe.traffic.outsiders import without_outsiders

log = logging.getLogger(__name__)

_SETTLE_SECONDS = 3.0
"""A new pod sends before its address is in the API."""
_PARTING_SECONDS = 3.0
_PAIRS_A_SECOND, _LONGEST_SECONDS = 100, 30.0


class TrafficCollector:
    def __init__(self, node: str, exporter: ProbeClient) -> None:
        self._node, self._exporter = node, exporter
        self._run, self._numbers = secrets.token_hex(8), itertools.count(1)
        self._inside: set[str] = set()
        """The cluster's addresses among those of the last reading."""
        self._unsent: tuple[int, RawReading] | None = None

    async def run(self) -> None:
        async with self._exporter:
            with closing(Meter()) as meter:
                log.info("counting traffic for %s as %s", self._exporter.url, self._node)
                try:
                    await self._keep_reporting(meter)
                except asyncio.CancelledError:
                    with suppress(NetcostError, TimeoutError):
                        await asyncio.wait_for(self._report_rest(meter), _PARTING_SECONDS)
                    raise

    async def _report_rest(self, meter: Meter) -> None:
        if self._unsent:
            await self._report(*self._unsent)
        await self._report(next(self._numbers), meter.read())

    async def _keep_reporting(self, meter: Meter) -> None:
        """While the exporter is away, the kernel goes on adding up."""
        answer, pairs = await self._call(), 0
        meter.cover(answer.public_networks)
        if answer.public_networks:
            meter.read()  # So far, their addresses were taken for the internet's.
        while True:
            # A reading costs by its pairs, so many are read less often. The calls keep their beat.
            wanted = min(pairs / _PAIRS_A_SECOND, _LONGEST_SECONDS)
            for _ in range(int(wanted / answer.seconds) - 1):
                await asyncio.sleep(answer.seconds)
                await self._call()
            await asyncio.sleep(answer.seconds - _SETTLE_SECONDS)
            self._unsent = next(self._numbers), meter.read()
            pairs = len(self._unsent[1].counts)
            await asyncio.sleep(_SETTLE_SECONDS)
            answer, self._unsent = await self._report(*self._unsent), None
            meter.cover(answer.public_networks)

    async def _report(self, number: int, raw: RawReading) -> CollectorAnswer:
        seen = {end for count in raw.counts for end in (count.client, count.server)} - {OUTSIDE}
        inside = seen & self._inside
        if new := seen - inside:
            answer = await self._call(buckets=map(bucket_of, new))
            inside |= new.intersection(answer.addresses)
        self._inside = inside
        counts, problem = without_outsiders(raw, inside), raw.problem
        if len(counts) > MOST_COUNTS:
            counts = heapq.nlargest(MOST_COUNTS, counts, key=lambda count: count.bytes)
            problem = f"it has over {MOST_COUNTS:,} pairs of addresses; the largest are counted"
        reading = TrafficReading(
            number=number,
            seconds=raw.ended - raw.began,
            counts=counts,
            pod_interfaces=raw.pod_interfaces,
            problem=problem,
        )
        return await self._call(reading=reading, ended=raw.ended)

    async def _call(
        self,
        *,
        buckets: Iterable[int] = (),
        reading: TrafficReading | None = None,
        ended: float = 0,
    ) -> CollectorAnswer:
        """Until it is answered."""
        waits, complaint, wanted = pauses(), None, set(buckets)
        while True:
            call = CollectorCall(
                node=self._node,
                run=self._run,
                addresses=host.own_addresses()[:MOST_ADDRESSES],
                buckets=wanted,
                reading=reading and replace(reading, age_seconds=time.monotonic() - ended),
            )
            try:
                return await self._exporter.report_traffic(call)
            except NetcostError as error:
                if str(error) != complaint:
                    log.warning("%s", complaint := str(error))
            await asyncio.sleep(next(waits))
