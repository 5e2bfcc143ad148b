"""The sending end: an iperf3 server for one client."""

import asyncio
from collections.abc import Callable

from netcost.model.protocol import Serve
from netcost_probe.bandwidth.process import BandwidthError, checked_address, iperf3
from netcost_probe.interfaces import bindable


async def serve(task: Serve, *, port: int, on_listening: Callable[[], None]) -> None:
    address = bindable(checked_address(task.address))
    arguments = ["--server", "--one-off", "--forceflush", "--interval=0", f"--port={port}"]
    async with iperf3(*arguments, *([f"--bind={address}"] if address else [])) as (_, output):
        said = b""
        try:
            async with asyncio.timeout(task.seconds):
                while b"Server listening" not in said:
                    if not (line := await output.readline()):
                        raise BandwidthError(
                            said.decode(errors="replace") or "iperf3 ended at once"
                        )
                    said += line
                on_listening()
                # How the test went is for the receiving end to say.
                await output.read()
        except TimeoutError:
            raise BandwidthError("the iperf3 server was stopped at its deadline") from None
