"""From what iperf3 prints, oddities included, to a rate."""

import json

import pytest

from netcost.model.protocol import Fetch
from netcost_probe.bandwidth.process import BandwidthError
from netcost_probe.bandwidth.rate import Interval, judge, parse_report


def report(*sizes, **rest):
    return json.dumps({"intervals": [{"sum": {"seconds": 0.1, "bytes": n}} for n in sizes], **rest})


def measure(text, *, stopped_by_us=False, **changes):
    task = {"seconds": 1, "max_bytes": 10**9, "rtt_seconds": 0.0001} | changes
    intervals = parse_report(text, stopped_by_us=stopped_by_us)
    result = judge(intervals, Fetch(id="t", address="127.0.0.1", port=1, **task))
    return round(result.bytes_per_second), result.lower_bound


@pytest.mark.parametrize(
    ("sizes", "task", "expected"),
    [
        ([30, 100, 100, 100], {}, (1000, False)),
        ([1, 5, 40, 100, 100, 100], {"rtt_seconds": 0.02}, (1000, False)),
        ([30, 90, 110, 110, 90, 100, 100], {}, (1000, False)),
        ([30, 100, 100, 100], {"max_bytes": 330}, (1000, False)),
        ([30, 100, 100], {"max_bytes": 230}, (1000, True)),
        ([30, 100, 100, 100, 0], {}, (750, True)),
        ([30], {"max_bytes": 30}, (300, True)),
        ([1, 2, 4, 8, 16], {}, (120, True)),
        ([1, 2, 4], {"rtt_seconds": 0.3}, (40, True)),
        ([30, 100, 100, 100], {"cap_bytes_per_second": 1000}, (1000, True)),
        ([30, 100, 100, 100], {"cap_bytes_per_second": 1200}, (1000, True)),
        ([30, 100, 100, 100], {"cap_bytes_per_second": 5000}, (1000, False)),
    ],
    ids=[
        *("steady", "steady after slow start", "uneven", "steady at the byte limit"),
        *(
            "cut by the byte limit",
            "stalled at the end",
            "over at once",
            "still rising",
            "all slow start",
        ),
        *("held to the cap", "paced a little slowly", "under the cap"),
    ],
)
def test_the_rate_and_whether_it_is_a_lower_bound(sizes, task, expected):
    assert measure(report(*sizes), **task) == expected


STEADY = report(9, 100, 100, 100)


@pytest.mark.parametrize(
    "text",
    [
        STEADY + report(error="interrupt"),
        "warning: a notice\n" + STEADY + "\niperf3: interrupt",
        STEADY[:-1] + ', "end": {"cpu": -nan, "x":\tnan}}',
    ],
    ids=["two reports", "text around it", "nan"],
)
def test_an_odd_report_is_read(text):
    assert measure(text) == (1000, False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (report(error="the server is busy running a test. try again later"), "busy"),
        (report(5, 100, error="control socket has closed unexpectedly"), "closed"),
        (report(5, 100, error="interrupt - the client has terminated"), "interrupt"),
        (report(), "stopped coming"),
        (report(0, 0, 0), "stopped coming"),
        (report(9, 100, 0, 0, 0, 0, 0), "stopped coming"),
        (STEADY.replace("100", "-nan"), "no report"),
        (STEADY[:40], "no report"),
        ("", "said nothing"),
    ],
)
def test_a_failure_is_never_a_rate(text, cause):
    with pytest.raises(BandwidthError, match=cause):
        measure(text)


def test_our_own_interrupt_is_no_failure():
    text = report(9, 100, 100, 100, error="interrupt - the client has terminated")
    assert measure(text, stopped_by_us=True) == (1000, False)


@pytest.mark.parametrize("text", ["", '{"start": {"conn', "Fatal glibc error: malloc assertion"])
def test_what_was_watched_stands_in_only_for_a_report_lost_at_our_signal(text):
    watched = [Interval(seconds=0.1, bytes=1000)]
    assert parse_report(text, stopped_by_us=True, watched=watched) == watched
    for stopped, seen in (False, watched), (True, []):
        with pytest.raises(BandwidthError, match="no report"):
            parse_report(text, stopped_by_us=stopped, watched=seen)
