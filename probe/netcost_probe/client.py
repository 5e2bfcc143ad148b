"""The probe's calls to the exporter."""

from netcost.client import ExporterClient
from netcost.model.protocol import POLL_SECONDS, PREFIX, Hello, Receipt, Report, Welcome, Work
from netcost.model.traffic_protocol import ROUTE, CollectorAnswer, CollectorCall


class ProbeClient(ExporterClient):
    async def hello(self, hello: Hello) -> str:
        """Opens a session, and returns its path."""
        welcome = await self._call("POST", f"{PREFIX}/hello", Welcome, body=hello)
        return f"{PREFIX}/sessions/{welcome.session}"

    async def report(self, session: str, report: Report) -> Receipt:
        return await self._call("POST", f"{session}/report", Receipt, body=report)

    async def poll(self, session: str, *, after: int, held: float = POLL_SECONDS) -> Work:
        """The work, as soon as its revision differs from `after`."""
        path = f"{session}/work?after={after}"
        return await self._call("GET", path, Work, timeout=held + 10)

    async def report_traffic(self, call: CollectorCall) -> CollectorAnswer:
        return await self._call("POST", ROUTE, CollectorAnswer, body=call)

    async def goodbye(self, session: str) -> None:
        await self._send("DELETE", session, timeout=1)
