"""Label selectors, as Kubernetes objects hold them and as `kubectl -l` takes them."""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from netcost.errors import InputError

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist"]

_TERM = re.compile(
    r"""\s*+(?P<negated>!)?\s*+(?P<key>[\w./-]++)\s*+
    (?: (?P<sign>==|=|!=) \s*+ (?P<value>[\w.-]*+)
      | (?<=\s)(?P<word>in|notin) \s*+ \( (?P<values>[\w.,\s-]*+) \) )?\s*+""",
    re.VERBOSE,
)
_TERMS = re.compile(r"((?:[^,(]++|\([^()]*+\)|\()*+),")
"""What stands before each comma that is not within brackets."""


class Requirement(Struct, frozen=True, forbid_unknown_fields=True):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("Exists", "DoesNotExist"):
            return (self.key in labels) == (self.operator == "Exists")
        return (labels.get(self.key) in self.values) == (self.operator == "In")


class LabelSelector(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """An empty selector matches everything."""

    match_labels: dict[str, str] = {}
    match_expressions: list[Requirement] = []

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


def parse_selector(text: str) -> LabelSelector:
    """The selector in `tier=edge,!metered,zone in (a, b)`."""
    terms = _TERMS.findall(f"{text},") if text.strip() else []
    return LabelSelector(match_expressions=[_parse_term(term) for term in terms])


def _parse_term(term: str) -> Requirement:
    match = _TERM.fullmatch(term)
    if not match or (match["negated"] and (match["sign"] or match["word"])):
        raise InputError(
            f"{term.strip()!r} is not a label selector; "
            "write it like key=value, key!=value, key, !key or key in (a,b)"
        )
    if match["sign"]:
        return Requirement(
            match["key"], "NotIn" if match["sign"] == "!=" else "In", (match["value"],)
        )
    if match["word"]:
        values = tuple(value.strip() for value in match["values"].split(","))
        return Requirement(match["key"], "In" if match["word"] == "in" else "NotIn", values)
    return Requirement(match["key"], "DoesNotExist" if match["negated"] else "Exists")
