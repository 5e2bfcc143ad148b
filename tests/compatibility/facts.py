"""Interfaces as lines of text, cut so that an addition only adds lines."""

import dataclasses
import enum
import inspect
import json

import click
import msgspec
from msgspec import inspect as shapes
from prometheus_client.parser import text_string_to_metric_families

_PLAIN = (str, int, float, type(None))


def of_routes(server, app):
    for route in app.router.routes():
        yield f"{server} {route.method} {route.resource.canonical}"


def of_metrics(text):
    """A series' labels are one fact, since one more would change what a query joins and sums."""
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            if sample.name.startswith("netcost_"):
                yield f"{sample.name}{{{','.join(sorted(sample.labels))}}} {family.type}"


def of_command(name, command):
    needed = sorted(max(p.opts, key=len) for p in command.params if p.required)
    yield f"{name} requires [{', '.join(needed)}]"
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    for position, argument in enumerate(arguments):
        yield f"{name} argument {position} takes {'many' if argument.nargs < 0 else 'one'}"
    for option in (p for p in command.params if isinstance(p, click.Option)):
        title = f"{name} {max(option.opts, key=len)}"
        yield f"{title} {'is a switch' if option.is_flag else 'takes a value'}"
        yield from (f"{title} is spelt {flag}" for flag in option.opts + option.secondary_opts)
        yield from (f"{title} reads {variable}" for variable in option.envvar or ())
        for choice in getattr(option.type, "choices", ()):
            yield f"{title} accepts {choice}"
        if option.multiple:
            yield f"{title} repeats"
        if isinstance(option.default, (str, int, float, tuple)):
            yield f"{title} defaults to {json.dumps(option.default)}"


def of_type(path, kind, *, is_read):
    """The keys of a JSON document. One that netcost reads must not come to require more."""
    return _of_shape(path, shapes.type_info(kind), is_read)


def _of_shape(path, shape, is_read):
    match shape:
        case shapes.Metadata():
            yield from _of_shape(path, shape.type, is_read)
        case shapes.UnionType():
            for member in shape.types:
                yield from _of_shape(path, member, is_read)
        case shapes.StructType() | shapes.NamedTupleType():
            yield from _of_fields(path, shape, is_read)
        case shapes.CollectionType():
            yield from _of_shape(f"{path}[]", shape.item_type, is_read)
        case shapes.DictType():
            yield from _of_shape(f"{path}.*", shape.value_type, is_read)
        case shapes.LiteralType():
            yield from (f"{path} may be {json.dumps(value)}" for value in shape.values)
        case shapes.EnumType():
            yield from (f"{path} may be {json.dumps(member.value)}" for member in shape.cls)
        case _:
            yield f"{path}: {type(shape).__name__.removesuffix('Type').lower()}"


def _of_fields(path, shape, is_read):
    if tag := getattr(shape, "tag", None):
        path = f"{path}({shape.tag_field}={tag})"
    if is_read:
        needed = sorted(field.encode_name for field in shape.fields if field.required)
        yield f"{path} requires [{', '.join(needed)}]"
    for position, field in enumerate(shape.fields):
        key = (
            f"[{position}]" if isinstance(shape, shapes.NamedTupleType) else f".{field.encode_name}"
        )
        yield from _of_shape(path + key, field.type, is_read)


def of_value(path, value, *, maps):
    """The keys of printed JSON. Under a key in `maps`, the keys are the user's names."""
    if isinstance(value, dict):
        for key, item in value.items():
            step = "*" if path.endswith(maps) else key
            yield f"{path}.{step}"
            yield from of_value(f"{path}.{step}", item, maps=maps)
    elif isinstance(value, list):
        for item in value:
            yield from of_value(f"{path}[]", item, maps=maps)
    elif value is not None:
        yield f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"


def of_schema(path, schema, definitions):
    if reference := schema.get("$ref"):
        schema = definitions[reference.rpartition("/")[2]]
    kinds = schema.get("type", [])
    yield from (f"{path}: {kind}" for kind in ([kinds] if isinstance(kinds, str) else kinds))
    yield from (f"{path} may be {json.dumps(value)}" for value in schema.get("enum", ()))
    for key, inner in schema.get("properties", {}).items():
        yield from of_schema(f"{path}.{key}", inner, definitions)
    if "items" in schema:
        yield from of_schema(f"{path}[]", schema["items"], definitions)


def of_defaults(path, value):
    if not isinstance(value, dict):
        yield f"{path} defaults to {json.dumps(value)}"
    elif not path.endswith(".resources"):
        for key, inner in value.items():
            yield from of_defaults(f"{path}.{key}", inner)


def of_python(name, thing):
    yield name
    if isinstance(thing, enum.EnumType):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in thing)
    elif inspect.isclass(thing):
        yield from _of_class(name, thing)
    elif inspect.isfunction(thing):
        yield from _of_signature(name, thing)


def _of_class(name, kind):
    if issubclass(kind, Exception):
        yield from (f"{name} is caught as {base.__name__}" for base in kind.__mro__[1:-2])
        return
    is_built = inspect.isfunction(kind.__init__) and not getattr(kind, "_is_protocol", False)
    if is_built or issubclass(kind, msgspec.Struct):
        yield from _of_signature(name, kind)
    fields = (
        [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    )
    for member in [*dir(kind), *fields]:
        if not member.startswith("_") or member in ("__aenter__", "__contains__"):
            yield from of_python(f"{name}.{member}", getattr(kind, member, None))


def _of_signature(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    needed = [p.name for p in parameters if p.default is p.empty]
    waiting = "await " if inspect.iscoroutinefunction(function) else ""
    yield f"{name} is called as {waiting}({', '.join(sorted(needed))})"
    for position, parameter in enumerate(parameters):
        title = f"{name}({parameter.name})"
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{title} by name"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{title} at position {position}"
        if isinstance(parameter.default, _PLAIN):
            yield f"{title} defaults to {parameter.default!r}"
