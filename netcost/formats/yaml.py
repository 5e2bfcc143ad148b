"""The one reader of YAML, and of JSON as a part of it.

Scalars stay text until `convert` gives them the type that their field declares, so the label
`id: 010` stays "010" and the zone `no` stays "no". A key without a value counts as absent.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import msgspec
import yaml

from netcost.errors import InputError

T = TypeVar("T")

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 100_000
MAX_ANNOTATION_VALUES = 20_000
"""The scheduler reads an annotation while all other pods wait."""
_CHARACTERS_A_VALUE = 64
"""A long text counts as many values."""


class _TextLoader(yaml.CSafeLoader):
    """Knows only nulls and merge keys, where YAML would also guess numbers, dates and booleans."""


_TextLoader.yaml_implicit_resolvers = {}
_TextLoader.add_implicit_resolver(
    "tag:yaml.org,2002:null", re.compile(r"^(?:~|null|Null|NULL|)$"), ["~", "n", "N", ""]
)
_TextLoader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"^<<$"), ["<"])
# Explicit tags too: their constructors fail with errors of any kind, or make bytes and sets.
for _tag in ("bool", "int", "float", "timestamp", "binary", "set", "omap", "pairs"):
    yaml.add_constructor(f"tag:yaml.org,2002:{_tag}", _TextLoader.construct_scalar, _TextLoader)


class _ExactLoader(_TextLoader):
    """Also whole numbers and booleans as kubectl prints them. It quotes text that looks alike."""


_ExactLoader.add_implicit_resolver("!json", re.compile(r"^(?:true|false|0|-?[1-9]\d{0,18})$"), None)
_ExactLoader.add_constructor("!json", lambda _, node: json.loads(node.value))


class _TypedLoader(_TextLoader):
    """Types what is not quoted as kubectl does, which reads YAML 1.1 but keeps dates as text."""


def _whole_number(text: str) -> int:
    return int(text, 8 if re.fullmatch(r"[-+]?0[0-7_]+", text) else 0)


_TYPED: dict[str, Callable[[str], object]] = {
    "[yY]|yes|Yes|YES|true|True|TRUE|on|On|ON": lambda _: True,
    "[nN]|no|No|NO|false|False|FALSE|off|Off|OFF": lambda _: False,
    "[-+]?(?:0[0-7]{0,22}|0o[0-7]{1,22}|0x[0-9a-fA-F]{1,16}|[1-9](?:_?[0-9]){0,18})": _whole_number,
    r"[-+]?(?:\.[0-9]+|[0-9]{1,99}(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]{1,2})?": float,
}


def _add_type(pattern: str, build: Callable[[str], object]) -> None:
    _TypedLoader.add_implicit_resolver(f"!{pattern}", re.compile(f"^(?:{pattern})$"), None)
    _TypedLoader.add_constructor(f"!{pattern}", lambda _, node: build(node.value))


for _type in _TYPED.items():
    _add_type(*_type)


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


def parse_exact_documents(text: str, *, origin: str) -> list[Any]:
    """For what kubectl printed, and will be given again: numbers and booleans keep their types."""
    return _parse_with(_ExactLoader, text, origin)


def parse_typed_documents(text: str, *, origin: str) -> list[Any]:
    """For what people wrote, to be sent to an API server just as kubectl would send it."""
    return _parse_with(_TypedLoader, text, origin)


def _parse_with(loader: type[_TextLoader], text: str, origin: str) -> list[Any]:
    parse_documents(text, origin=origin)  # For its checks and its errors.
    with _clear_errors(text, origin):
        try:
            return [json.loads(text, parse_float=_finite, parse_constant=_finite)]
        except json.JSONDecodeError:
            return [_copy(found, False) for found in yaml.load_all(text, loader) if found]


def _finite(text: str) -> float:
    """Any other number would be sent on as null."""
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number


def parse_documents(text: str, *, origin: str, keep_nulls: bool = False) -> list[Any]:
    """Every document in the text that is not empty. `origin` names the text in errors.

    `keep_nulls` is for settings in which a key alone has a meaning.
    """
    with _clear_errors(text, origin):
        documents = _parse_json(text)
        if documents is None:
            _check_shape(text, origin)
            documents = list(yaml.load_all(text, _TextLoader))
        return [_copy(document, keep_nulls) for document in documents if document is not None]


def parse_annotation(text: str, *, origin: str) -> Any:
    """As `parse_document`, within the tighter limit for what any tenant may write."""
    with _clear_errors(text, origin):
        if _parse_json(text) is None:
            _check_shape(text, origin, most_values=MAX_ANNOTATION_VALUES)
    return parse_document(text, origin=origin)


@contextmanager
def _clear_errors(text: str, origin: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise _too_deep(origin) from None
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml's own limit, as it looks ahead.
            raise _too_deep(origin) from None
        at = error.problem_mark.line if error.problem_mark else None
        line, hint = ("", "") if at is None else (f", line {at + 1}", _hint(text, at))
        raise InputError(f"{origin}{line}: not valid YAML: {error.problem}{hint}") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin}: not valid YAML: {' '.join(str(error).split())}") from None


def _hint(text: str, at: int) -> str:
    """Causes that an editor does not show, or that the parser notices some lines later."""
    for number, line in list(enumerate(text.split("\n", at + 1)[: at + 1], start=1))[-3:]:
        if ":\xa0" in line or line.lstrip(" ").startswith("\xa0"):
            return f"; line {number} has a no-break space, so type a plain one"
        if line.lstrip(" ").startswith("\t"):
            return f"; line {number} is indented with a tab, so use spaces"
        if line.lstrip().startswith("//"):
            return f"; line {number} begins with `//`, but a comment begins with `#`"
    return ""


def parse_document(text: str, *, origin: str, keep_nulls: bool = False) -> Any:
    """The text's only document, or None if it has none."""
    documents = parse_documents(text, origin=origin, keep_nulls=keep_nulls)
    if len(documents) > 1:
        raise InputError(f"{origin}: expected one YAML document, found {len(documents)}")
    return documents[0] if documents else None


def check_unique_keys(text: str, *, origin: str, top_key: Callable[[str], str] = str) -> None:
    """Refuses a repeated key in parsed text. `top_key` evens out spellings at the top level."""

    def check(node: yaml.Node | None, same: Callable[[str], str]) -> None:
        if isinstance(node, yaml.SequenceNode):
            for item in node.value:
                check(item, str)
        elif isinstance(node, yaml.MappingNode):
            lines: dict[str, int] = {}
            for key, value in node.value:
                name, line = same(str(key.value)), key.start_mark.line + 1
                if name in lines:
                    problem = f"`{key.value}` is already set on line {lines[name]}"
                    raise InputError(f"{origin}, line {line}: {problem}")
                lines[name] = line
                check(value, str)

    # JSON may be indented with tabs, and has some escapes that YAML lacks.
    text = text.expandtabs() if _parse_json(text) else text
    with suppress(yaml.YAMLError):
        _check_shape(text, origin)
        for document in yaml.compose_all(text, _TextLoader):
            check(document, top_key)


def convert(data: object, kind: type[T], *, origin: str) -> T:
    """Parsed data as `kind`, or an error that names the field."""
    try:
        return msgspec.convert(data, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{origin}: {error}") from None


def _parse_json(text: str) -> list[Any] | None:
    """Much faster than YAML on a large `kubectl -o json`, and it allows tabs."""
    try:
        document = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError:
        return None
    if re.search(r"\\u[dD]", text):
        json.dumps(document, ensure_ascii=False).encode()  # Refuses half of a surrogate pair.
    return [document]


def _check_shape(text: str, origin: str, *, most_values: float = math.inf) -> None:
    """Refuses deep nesting, which would crash the C loader, and aliases that multiply."""
    anchored_sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    values = aliased = 0
    for event in yaml.parse(text, _TextLoader):
        if isinstance(event, yaml.ScalarEvent):
            anchored_sizes[event.anchor] = size = 1 + len(event.value) // _CHARACTERS_A_VALUE
            values += size
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values + aliased))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            anchored_sizes[anchor] = values + aliased - start
        elif isinstance(event, yaml.AliasEvent):
            aliased += anchored_sizes.get(event.anchor, 0)
        if len(open_collections) > MAX_DEPTH:
            raise _too_deep(origin)
        if values + aliased > most_values:
            raise InputError(f"{origin}: over the limit of {most_values:,} values")
        if aliased > MAX_ALIASED_VALUES:
            raise InputError(f"{origin}: aliases expand to over {MAX_ALIASED_VALUES:,} values")


def _too_deep(origin: str) -> InputError:
    return InputError(f"{origin}: nested more than {MAX_DEPTH} levels deep")


def _copy(data: Any, keep_nulls: bool, depth: int = 1) -> Any:
    """Copying also unfolds aliases, and finds the depth that they or JSON reach."""
    if not isinstance(data, (dict, list)):
        return data
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(data, list):
        return [_copy(value, keep_nulls, depth + 1) for value in data]
    kept = (item for item in data.items() if keep_nulls or item[1] is not None)
    return {key: _copy(value, keep_nulls, depth + 1) for key, value in kept}
