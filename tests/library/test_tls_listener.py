"""The order in which a crowd of new connections is served."""

import asyncio
from unittest.mock import Mock

import pytest

from netcost.tls_listener import Listener, Tls
from tests.support import eventually

HELLO = b"\x16\x03\x01"


@pytest.fixture
def turns():
    return []


@pytest.fixture
async def call(turns):
    """With no certificate, a caller's turn ends its connection."""
    listener = Listener(Tls(lambda: None, allows_plain=True), Mock)

    def call(name, sent=HELLO):
        connection = listener()
        transport = Mock(is_closing=lambda: False, close=lambda: turns.append(name))
        transport.set_protocol = lambda _: turns.append(name)
        transport.abort = lambda: connection.connection_lost(None)
        connection.connection_made(transport)
        connection.data_received(sent)
        return connection

    return call


async def test_the_newest_go_first_and_other_work_gets_in_between(call, turns):
    for number in range(10):
        call(number)
    await asyncio.sleep(0)
    call("late")
    call("plain", b"GET /")
    await eventually(lambda: len(turns) == 12)
    assert turns == [9, 8, 7, 6, "plain", "late", 5, 4, 3, 2, 1, 0]


async def test_a_caller_that_gave_up_or_floods_takes_no_turn(call, turns):
    call("patient")
    call("gone").connection_lost(None)
    call("flood", HELLO * 10_000).data_received(HELLO)
    await eventually(lambda: turns)
    assert turns == ["patient"]
