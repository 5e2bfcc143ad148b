"""Hypothesis strategies that damage good input, and what must hold of any matrix.

Random bytes fail at a parser's first character. A good document with one wrong part gets past it.
"""

import copy
import json
import math

import numpy as np
from hypothesis import strategies as st

from netcost import State

NUMBERS = [
    *(math.nan, math.inf, -math.inf, -1, -0.0, 0, 1, 0.5, 2, 60, 61, 5e-324, 1e-300, 1e-9, 1e9),
    *(1e13, 1e308, -1e308, 2**31, 2**53, 2**63, 10**30, -(10**30), 10**400),
]
WORDS = [
    *("", " ", "a", "b", "nan", "inf", "-1", "0", "1e99", "9e-99", "1e999", "9" * 30, "9" * 400),
    *("٣", "²", "1_0", "0x10", "5%", "1Ei", "9999999Ei", "1ms", "a/b", "a,b", "a b", "a\nb", "\0"),
    *("\x1b[2J", "\u202e", "\ud800", "[/x]", "=1+1", '"', "\\", "{a}", "%s", "*a", "[", "x" * 300),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "true", "null"),
]
texts = st.sampled_from(WORDS) | st.text(max_size=12)
scalars = st.one_of(st.sampled_from(NUMBERS), texts, st.floats(), st.none(), st.booleans())
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(texts, scalars, max_size=2)


def _places(data):
    keys = data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()
    for key in keys:
        yield data, key
        yield from _places(data[key])


@st.composite
def damaged(draw, document):
    """With up to three parts replaced, removed or repeated."""
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 3))):
        if not (places := list(_places(document))):
            break
        holder, key = places[draw(st.integers(0, 10**6)) % len(places)]
        match draw(st.sampled_from(["alike", "alike", "alike", "any", "remove", "repeat"])):
            case "remove":
                del holder[key]
            case "repeat" if isinstance(holder, list):
                holder.append(copy.deepcopy(holder[key]))
            case "alike" if isinstance(holder[key], str):
                holder[key] = draw(texts)
            case "alike" if isinstance(holder[key], int | float):
                holder[key] = draw(st.sampled_from(NUMBERS))
            case _:
                holder[key] = draw(values)
    return document


@st.composite
def spliced(draw, text):
    """With up to three stretches replaced."""
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(text)))
        piece = draw(texts | st.sampled_from(list(",;:\t\n\"'[]{}&*!|>#-. ")))
        text = text[:at] + piece + text[at + draw(st.integers(0, 6)) :]
    return text


def damaged_json(document):
    return damaged(document).map(json.dumps) | spliced(json.dumps(document))


def encoded(text):
    """Half of a surrogate pair becomes bytes that are not UTF-8."""
    return text.encode(errors="surrogatepass")


def assert_sound(network):
    """Between two nodes each value is unknown, or else one that a network could have."""
    matrix = network.matrix(network.names, network.names)
    apart = ~np.eye(len(network.names), dtype=bool)
    for field, lowest, highest in (
        ("rtt_seconds", 1e-9, 600),
        ("loss_ratio", 0, 1),
        ("bandwidth_bytes_per_second", 0.999, 1.001e13),
        ("cost_seconds", 1e-9, 1e16),
    ):
        cells = getattr(matrix, field)[apart]
        known = cells[~np.isnan(cells)]
        assert ((known >= lowest) & (known <= highest)).all(), (field, cells)
    assert not np.isnan(matrix.cost_seconds[matrix.state == State.MEASURED]).any()
