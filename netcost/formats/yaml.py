"""The one reader of YAML and JSON, and the writer of YAML.

A manifest is `typed`: it reads as for kubectl, whose YAML is 1.1. In netcost's own settings and
annotations a scalar stays text until `convert` gives it its field's type.

It is built on libyaml's events. PyYAML's loader keeps a whole dump in memory and reads `id: 010` as
8, and faster libraries read YAML 1.2.
"""

import base64
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from types import SimpleNamespace
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from netcost.errors import InputError
from netcost.formats.json_stream import JsonStream, is_cut_short
from netcost.formats.scalars import as_json, as_number, as_text, as_typed

log = logging.getLogger(__name__)

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 100_000
MAX_ANNOTATION_VALUES = 20_000
"""The scheduler reads an annotation while all other pods wait."""
_CHARACTERS_A_VALUE = 64
"""A long text counts as many values."""

_TAG = "tag:yaml.org,2002:"
_MERGE = object()


def _refuse(problem: str, depth: int) -> None:
    raise InputError(problem)


@dataclass(kw_only=True)
class Reader:
    """Reads one text. Of two values for one key the later counts, unless `on_repeat` raises."""

    origin: str
    typed: bool = False
    on_repeat: Callable[[str, int], None] = _refuse
    """Gets the problem, and the depth of the mapping."""
    top_key: Callable[[str], str] = str
    """Evens out spellings at the top level."""
    takes_item: Callable[[Any, int], bool] = lambda item, line: False
    """Gets each item of a list at the top or in `items`, at once. What it takes is not kept."""
    most_values: int | None = None

    def documents(self, pieces: Iterable[str]) -> Iterator[tuple[Any, int]]:
        """Each one that is not empty, with its line."""
        pieces = iter(pieces)
        head = next(pieces, "")
        rest = next(pieces, "")
        read = self._json if _is_json(head, is_whole=not rest) else self._yaml
        try:
            yield from (x for x in read(chain([head, rest], pieces)) if x[0] is not None)
        except RecursionError:
            raise InputError(f"{self.origin}: nested more than {MAX_DEPTH} levels deep") from None
        except yaml.MarkedYAMLError as error:
            at = error.problem_mark.line if error.problem_mark else 0
            problem = f"not valid YAML: {error.problem}{_hint(head, at)}"
            if "nesting depth" in problem:  # libyaml's own limit, as it looks ahead.
                problem = f"nested more than {MAX_DEPTH} levels deep"
            raise InputError(f"{self.origin}, line {at + 1}: {problem}") from None
        except InputError:
            raise
        except (yaml.YAMLError, ValueError) as error:
            problem = " ".join(str(error).split())
            raise InputError(f"{self.origin}: not valid YAML: {problem}") from None

    def _yaml(self, pieces: Iterator[str]) -> Iterator[tuple[Any, int]]:
        parser = yaml.CSafeLoader(SimpleNamespace(read=lambda _: next(pieces, "")))
        self._next: Callable[[], Any] = parser.get_event
        if self.most_values:
            self._next = lambda: self._counted(parser.get_event())
        self._plain: Callable[[str], object] = as_typed if self.typed else as_text
        self._values = self._aliased = 0
        self._next()
        while isinstance(self._next(), yaml.DocumentStartEvent):
            self._anchors: dict[str, Any] = {}
            event: Any = self._next()
            document = self._value(event, 1, are_items=True)
            self._next()
            parser.peek_event()  # Text that follows it wrongly is the better error.
            yield document, event.start_mark.line + 1

    def _value(self, event: Any, depth: int, *, are_items: bool = False) -> Any:
        """A dump has ten million events, so this makes few calls."""
        value: Any
        if (kind := type(event)) is ScalarEvent:
            if event.tag:
                value = self._tagged(event)
            else:
                value = event.value if event.style else self._plain(event.value)
        elif kind is AliasEvent:
            return self._alias(event, depth)
        elif depth > MAX_DEPTH:
            raise RecursionError
        elif kind is MappingStartEvent:
            value = self._members(depth)
        else:
            value = []
            while type(first := self._next()) is not SequenceEndEvent:
                item = self._value(first, depth + 1)
                if not (are_items and self.takes_item(item, first.start_mark.line + 1)):
                    value.append(item)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _members(self, depth: int) -> dict[str, Any]:
        pairs, lines = [], []
        while type(event := self._next()) is not MappingEndEvent:
            key = self._value(event, depth + 1)
            if type(key) is not str:
                key = _key(key, event)
            elif key == "<<" and not getattr(event, "style", ""):
                key = _MERGE
            are_items = depth == 1 and key == "items"
            pairs.append((key, self._value(self._next(), depth + 1, are_items=are_items)))
            lines.append(event.start_mark.line + 1)
        return self._mapping(pairs, lines, depth)

    def _mapping(self, pairs: Sequence[Any], lines: Iterable[int], depth: int) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) == len(pairs) and _MERGE not in mapping and depth > 1:
            return mapping
        mapping, first_lines = {}, dict[str, int]()
        for (written, value), line in zip(pairs, lines, strict=False):
            for key, new in (_merged(value) if written is _MERGE else {written: value}).items():
                name = self.top_key(key) if depth == 1 else key
                if first := first_lines.get(name):
                    if written is _MERGE and not self.typed:
                        continue  # Only for kubectl does a merge override the keys above it.
                    if not self.typed or key == "items" or as_json(new) != as_json(mapping[key]):
                        problem = f"{self.origin}, line {line}: `{key[:320]}` is already set"
                        self.on_repeat(problem + f" on line {first}" * (first != line), depth)
                if written is not _MERGE:
                    first_lines[name] = line
                mapping[key] = new
        return mapping

    def _tagged(self, event: Any) -> object:
        name = event.tag.removeprefix(_TAG)
        if name == event.tag and not self.typed:
            raise _wrong(f"the tag {name} is unknown", event)
        if name == "binary" and self.typed:
            return base64.b64decode(event.value).decode(errors="replace")
        return self._plain(event.value) if name in ("null", "bool", "int", "float") else event.value

    def _alias(self, event: Any, depth: int) -> object:
        if event.anchor not in self._anchors:
            raise _wrong(f"*{event.anchor} names no anchor that ends above it", event)
        self._aliased += _size(self._anchors[event.anchor], depth)
        self._counted(event)
        if self._aliased > MAX_ALIASED_VALUES:
            raise InputError(f"{self.origin}: aliases expand to over {MAX_ALIASED_VALUES:,} values")
        return self._anchors[event.anchor]

    def _counted(self, event: Any) -> Any:
        if isinstance(event, ScalarEvent | yaml.CollectionStartEvent):
            self._values += _size(getattr(event, "value", ""), 1)
        if self.most_values and self._values + self._aliased > self.most_values:
            raise InputError(f"{self.origin}: over the limit of {self.most_values:,} values")
        return event

    def _json(self, pieces: Iterator[str]) -> Iterator[tuple[Any, int]]:
        def mapping(pairs: list[Any]) -> dict[str, Any]:
            found = dict(pairs)
            return found if len(found) == len(pairs) else self._mapping(pairs, repeat(text.line), 2)

        def items(depth: int) -> Any:
            if text.peek() != "[":
                return _json_value(text, depth)
            found = ((_json_value(text, depth + 1), line) for line in text.members("[]"))
            return [item for item, line in found if not self.takes_item(item, line)]

        def member() -> tuple[str, Any]:
            if text.peek() != '"':
                text.skip('"')  # For its error.
            key = _json_value(text, 2)
            text.skip(":")
            return key, items(2) if key == "items" else _json_value(text, 2)

        number = as_number if self.typed else str
        hooks: Any = {"parse_float": number, "parse_constant": number, "object_pairs_hook": mapping}
        text = JsonStream(pieces, json.JSONDecoder(parse_int=None if self.typed else str, **hooks))
        try:
            while first := text.next_document():
                start = text.line
                if first == "{":
                    found = [(member(), line) for line in text.members("{}")]
                    yield self._mapping([x for x, _ in found], (x for _, x in found), 1), start
                else:
                    yield items(1), start
        except InputError:
            raise
        except ValueError as error:
            problem = f"not valid JSON: {getattr(error, 'msg', str(error)).removesuffix(' at')}"
            raise InputError(f"{self.origin}, line {text.line}: {problem}") from None


def parse_documents(text: str, *, origin: str, **options: Any) -> list[Any]:
    """`origin` names the text in errors. The options are those of `Reader`."""
    return [found for found, _ in Reader(origin=origin, **options).documents([text])]


def parse_document(text: str, *, origin: str, **options: Any) -> Any:
    """The text's only document, or None if it has none."""
    documents = parse_documents(text, origin=origin, **options)
    if len(documents) > 1:
        raise InputError(f"{origin}: expected one YAML document, found {len(documents)}")
    return documents[0] if documents else None


parse_annotation = partial(parse_document, most_values=MAX_ANNOTATION_VALUES)


def parse_typed_documents(text: str, *, origin: str) -> list[Any]:
    return list(map(as_json, parse_documents(text, origin=origin, typed=True, on_repeat=warn)))


def warn(problem: str, depth: int) -> None:
    log.warning("%s; as for kubectl, the later value counts", problem)


def _is_json(head: str, *, is_whole: bool) -> bool:
    """As for kubectl, what only begins like JSON is YAML."""
    if not (head := head.lstrip()).startswith(("{", "[")):
        return False
    try:
        _, end = json.JSONDecoder(parse_int=str).raw_decode(head)
    except json.JSONDecodeError as error:
        return not is_whole and is_cut_short(error)
    except RecursionError:
        return True
    return head[end:].lstrip()[:1] in ("", "{", "[")


def _json_value(text: JsonStream, depth: int) -> Any:
    found, written = text.value()
    if written.count("{") + written.count("[") + depth > MAX_DEPTH:
        _size(found, depth)
    if re.search(r"\\u[dD]", written):
        json.dumps(found, ensure_ascii=False, default=str).encode()  # No half characters.
    return found


def _key(key: object, event: Any) -> str:
    if key is None or isinstance(key, dict | list):
        raise _wrong("a key must be text; is a template not rendered yet?", event)
    return json.dumps(as_json(key))


def _merged(value: object) -> dict[str, Any]:
    parts = value if isinstance(value, list) else [value]
    if not all(isinstance(part, dict) for part in parts):
        raise ValueError("`<<` takes a mapping, or a list of mappings")
    return {key: found for part in reversed(parts) for key, found in part.items()}


def _size(data: object, depth: int) -> int:
    if not isinstance(data, dict | list):
        return 1 + len(str(data)) // _CHARACTERS_A_VALUE
    if depth > MAX_DEPTH:
        raise RecursionError
    parts = chain(data, data.values()) if isinstance(data, dict) else data
    return 1 + sum(_size(part, depth + 1) for part in parts)


def _wrong(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


def _hint(text: str, at: int) -> str:
    """Causes that an editor does not show, or that the parser notices some lines later."""
    for number, line in list(enumerate(text.split("\n", at + 1)[: at + 1], start=1))[-3:]:
        if ":\xa0" in line or line.lstrip(" ").startswith("\xa0"):
            return f"; line {number} has a no-break space, so type a plain one"
        if line.lstrip(" ").startswith("\t"):
            return f"; line {number} is indented with a tab, so use spaces"
        if line.lstrip().startswith("//"):
            return f"; line {number} begins with `//`, but a comment begins with `#`"
        if line.startswith("```"):
            return f"; line {number} is a Markdown fence, so remove it"
    return ""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        """Quotes all that any version of YAML might take for something else."""
        is_word = re.fullmatch(
            r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z][\w./-]*", text, re.I
        )
        is_block = "\n" in text and text.isascii() and text[0] not in " \n"
        style = None if is_word else "|" if is_block else "'" if '"' in text else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def format_documents(documents: Iterable[object]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=2**30)
