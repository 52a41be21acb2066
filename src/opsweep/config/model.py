"""Settings are frozen dataclasses with annotated keys. Their JSON schema, their errors and the manual come from that.

A key reads `repeats: Annotated[Count, about("How many runs to take.")] = 1`. A class may have a `rules` mapping of
further schema keywords, for what concerns several of its keys.
"""

from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta

Schema = dict[str, Any]


def about(description: str, **keywords: Any) -> Meta:
    """What the manual says of a key. `keywords` are JSON Schema's, or these:

    `advice` replaces the validator's wording for a wrong type, and `message` for other faults. `otherwise` says what
    holds without the key, where its default does not. `names_run` is for the keys of a `profile`, which by default
    name stored runs if they are written: True if the default names them too, and False if the key never does.
    """
    return Meta(description=description, extra_json_schema=keywords or None)


def rules(**keywords: Any) -> Meta:
    """The same keywords for a type."""
    return Meta(extra_json_schema=keywords)


Text = Annotated[str, rules(minLength=1, message="should not be empty.")]
Globs = Text | Annotated[list[Text], rules(minItems=1, message="should not be empty.")]
Count = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Tag = Annotated[str | int, rules(verbatim=True, advice="should be text. Put quotes around one such as 9.10.")]
# What goes to another program as text, and so stays as it was typed.
Word = Annotated[str | int | float, rules(verbatim=True)]
Command = Annotated[tuple[Word, ...], rules(minItems=1, message="should name a program.")]


@cache
def schema_of(model: type) -> Schema:
    """The model's JSON schema, in one piece. Unknown keys are refused, and so is an empty value."""
    [whole], parts = msgspec.json.schema_components([model], ref_template="{name}")
    for form in _dataclasses(msgspec.inspect.type_info(model)):
        parts[form.__name__] |= {"additionalProperties": False, **getattr(form, "rules", {})}
    return _plain(whole, parts)


def _dataclasses(info: Any) -> set[type]:
    if isinstance(info, tuple):
        return set().union(*map(_dataclasses, info))
    if not isinstance(info, msgspec.inspect.Type | msgspec.inspect.Field):
        return set()
    own = {info.cls} if isinstance(info, msgspec.inspect.DataclassType) else set()
    return own | _dataclasses(msgspec.structs.astuple(info))


def _plain(schema: Schema, parts: Mapping[str, Schema]) -> Schema:
    """A union becomes a list of types. Its members differ in type, so their keywords can stand side by side."""
    members = [one for one in schema.get("anyOf", ()) if one.get("type") != "null"]
    members = [_plain(one, parts) for one in (*members, *([parts[schema["$ref"]]] if "$ref" in schema else ()))]
    own = {key: value for key, value in schema.items() if key not in ("anyOf", "$ref", "title")}
    for key in own.keys() & {"items", "additionalProperties"}:
        own[key] = _plain(own[key], parts) if isinstance(own[key], dict) else own[key]
    if "properties" in own:
        own["properties"] = {key: _plain(value, parts) for key, value in own["properties"].items()}
    types = [name for one in members for name in types_of(one)]
    merged = {key: value for one in members for key, value in one.items()} | own
    return merged | ({"type": types[0] if len(types) == 1 else types} if types else {})


def schema_at(schema: Schema, key: str) -> Schema:
    """That of one value of a mapping."""
    return schema.get("properties", {}).get(key) or schema.get("additionalProperties") or {}


def types_of(schema: Mapping[str, Any]) -> list[str]:
    named = schema.get("type", [])
    return [named] if isinstance(named, str) else named


def as_written(settings: Any) -> Any:
    """Settings as a config would give them, less the keys that are not set."""
    if is_dataclass(settings):
        return {key: as_written(value) for key, value in vars(settings).items() if value is not None}
    return msgspec.json.decode(msgspec.json.encode(settings))
