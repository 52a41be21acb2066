"""The config as its author typed it, where YAML or Snakemake would say too little or guess too much."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from opsweep.config.model import Schema, schema_at

# The schema of lists and mappings, however deep, whose values all stay as they were typed.
ALL_VERBATIM: Schema = {"verbatim": True}
ALL_VERBATIM |= {"items": ALL_VERBATIM, "additionalProperties": ALL_VERBATIM}


class _Verbatim(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Gives each scalar as its text."""


for _tag in ("bool", "int", "float", "null", "timestamp"):
    _Verbatim.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


def texts_of(files: Iterable[str]) -> list[Any]:
    """What the config files hold, with every value as text."""
    return [yaml.load(Path(file).read_bytes(), _Verbatim) for file in files]


def read_config(path: str) -> tuple[Any, list[Any]]:
    """A config file's values and texts, for a command that does without Snakemake."""
    if not Path(path).is_file():
        return {}, []
    check_yaml(path)
    return yaml.safe_load(Path(path).read_bytes()), texts_of([path])


def verbatim(value: Any, text: Any, schema: Schema) -> Any:
    """`value` with the `text` in place of each guess that would reach a program changed, as NO, 010 and 1.10 would."""
    if isinstance(value, dict) and isinstance(text, dict):
        texts = dict(zip(value, text.values(), strict=False)) | text  # by place, where YAML has changed the key too
        return {key: verbatim(inner, texts.get(key), schema_at(schema, key)) for key, inner in value.items()}
    if isinstance(value, list) and isinstance(text, list) and len(value) == len(text):
        return [verbatim(inner, own, schema.get("items", {})) for inner, own in zip(value, text, strict=True)]
    if schema.get("type") == "number" and re.fullmatch(r"[0-9]*\.?[0-9]+[eE][+-]?[0-9]+", str(value)):
        return float(value)  # YAML takes 1e-3 for text
    if not (schema.get("verbatim") and text and isinstance(text, str)) or isinstance(value, str | list | dict):
        return value
    is_changed = json.dumps(value, default=str) != text or not isinstance(value, int | float)
    return text if is_changed and repr(yaml.safe_load(text)) == repr(value) else value  # a later file may override


def check_yaml(path: str) -> None:
    """End the process on YAML that Snakemake would refuse without a line number, or read by dropping a repeated key."""
    try:
        with open(path, "rb") as file:
            pending = [yaml.compose(file, yaml.SafeLoader)]
    except yaml.reader.ReaderError as error:
        cause = f"is not UTF-8 text, from byte {error.position:,} on"
        raise SystemExit(f"opsweep: {path}: {cause}. Save it as UTF-8, comments included.") from None
    except yaml.MarkedYAMLError as error:
        raise SystemExit(f"opsweep: {error}\n{_yaml_advice(path, error)}") from None
    while pending:
        node = pending.pop()
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        names = [key.value for key, _ in pairs]
        for place, (key, value) in enumerate(pairs):
            if key.value in names[:place] and key.value != "<<":
                raise SystemExit(f'opsweep: {path}, line {key.start_mark.line + 1}: "{key.value}" is given twice.')
            pending += [value] if value.start_mark.index > key.start_mark.index else []  # an alias points back


def _yaml_advice(path: str, error: yaml.MarkedYAMLError) -> str:
    lines = Path(path).read_bytes().splitlines()
    marks = [mark.line for mark in (error.context_mark, error.problem_mark) if mark and mark.line < len(lines)]
    if any(b"\t" in lines[line] for line in marks):
        return "YAML takes no tab there. Use spaces."
    return "Check the indentation, and put quotes around a value that starts with * or { or that holds a colon."


def as_typed(config: Mapping[str, Any], assignments: Iterable[str]) -> dict[str, Any]:
    """Undo Snakemake's guesses at the values of `--config`: tag=9.10 is not 9.1, and strict=true is not text."""
    typed = dict(assignment.partition("=")[::2] for assignment in assignments)
    mended: dict[str, Any] = {"tag": typed["tag"]} if "tag" in typed else {}
    mended |= {key: typed[key] == "true" for key in ("strict", "remeasure") if typed.get(key) in ("true", "false")}
    return {**config, **mended}
