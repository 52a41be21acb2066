"""Check a campaign's config against the schemas in config/schemas, and fill in their defaults."""

import copy
import difflib
import json
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jsonschema
import yaml
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from opsweep.config.matrix import expand_matrices
from opsweep.config.study import Study
from opsweep.home import workflow_folder
from opsweep.problems import ConfigError

# Study names become folders in results/ and runs/, and Snakemake reads braces in a path as wildcards.
STUDY_NAME = re.compile(r"(?![.\s]|report\.html$|problems\.csv$)[^/\\{}\x00-\x1f]{1,80}(?<!\s)")
TYPES = {"object": "a mapping", "array": "a list", "string": "text", "integer": "a whole number"}
TYPES |= {"number": "a number", "boolean": "true or false", "null": "empty"}
BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}


def kinds() -> list[str]:
    """Every schema but the campaign's own describes a study kind."""
    names = (path.name.removesuffix(".schema.yaml") for path in (workflow_folder() / "config/schemas").glob("*.yaml"))
    return sorted(name for name in names if name != "campaign")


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
    if typed.get("strict") in ("true", "false"):
        mended["strict"] = typed["strict"] == "true"
    return {**config, **mended}


def read_studies(config: Mapping[str, Any]) -> dict[str, Study]:
    if not config:
        raise ConfigError("config/config.yaml is missing or empty. `opsweep init DIR` writes a campaign to start from.")
    config = json.loads(json.dumps(config, default=str))  # YAML reads an unquoted date as one; here it is text
    _check(config, "campaign", [])
    studies = {}
    for name, section in expand_matrices(config["studies"]).items():
        where = f"studies.{name}"
        if not STUDY_NAME.fullmatch(name):
            raise ConfigError(
                f"{where}: a study's name should be text of up to 80 characters that can name a folder in results/: "
                "no slashes, no braces and no leading dot."
            )
        if section.get("kind") not in kinds():
            raise ConfigError(
                f"{where}.kind: should be one of {', '.join(kinds())}; found {_show(section.get('kind'))}."
            )
        _check(section, section["kind"], ["studies", name])
        settings = _with_defaults(section, _schema(section["kind"]))
        if "profile" in settings and "tag" in config:
            settings["profile"]["tag"] = config["tag"]
        studies[name] = Study(name, section["kind"], settings, str(config["tag"]) if "tag" in config else None)
    return studies


@cache
def _schema(name: str) -> dict[str, Any]:
    text = (workflow_folder() / f"config/schemas/{name}.schema.yaml").read_text(encoding="utf-8")
    return yaml.load(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def _registry() -> Registry[Any]:
    return Registry().with_resource("campaign.schema.yaml", DRAFT202012.create_resource(_schema("campaign")))


def _check(value: Any, schema: str, place: list[str]) -> None:
    errors = jsonschema.Draft202012Validator(_schema(schema), registry=_registry()).iter_errors(value)
    # A misspelt key also shows as a missing one, so unknown keys come first.
    ordered = sorted(errors, key=lambda error: error.validator != "additionalProperties")
    if ordered:
        raise ConfigError("\n".join(dict.fromkeys(_explain(error, place) for error in ordered[:10])))


def _explain(error: jsonschema.ValidationError, place: list[str]) -> str:
    key = ".".join(map(str, [*place, *error.absolute_path]))
    prefix = f"{key}." if key else ""
    rule, bound = str(error.validator), error.validator_value
    schema: Any = error.schema
    found: Any = error.instance
    if rule == "additionalProperties":
        known = list(schema.get("properties", {}))
        unknown = next(str(name) for name in found if name not in known)
        close = difflib.get_close_matches(unknown, known, n=1)
        advice = f'Did you mean "{close[0]}"?' if close else f"The keys here are {', '.join(known)}."
        return f"{prefix}{unknown}: unknown key. {advice}"
    if rule == "required" and isinstance(bound, list):
        return f"{prefix}{next(name for name in bound if name not in found)}: is missing."
    if rule == "type" and "advice" in schema:
        return f"{key}: {schema['advice']}"
    if rule == "type":
        expected = " or ".join(TYPES[name] for name in (bound if isinstance(bound, list) else [str(bound)]))
    elif rule == "enum" and isinstance(bound, list):
        expected = f"one of {', '.join(map(str, bound))}"
    elif rule in BOUNDS:
        expected = f"{BOUNDS[rule]} {bound:,}"
    else:
        return f"{key or 'config'}: {schema.get('message', error.message[-200:])}"
    return f"{key or 'config'}: should be {expected}; found {_show(found)}."


def _show(value: Any) -> str:
    return "nothing" if value is None else json.dumps(value, default=str, ensure_ascii=False)[:80]


def _with_defaults(section: dict[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    for key, rules in schema.get("properties", {}).items():
        if "$ref" in rules:
            reference = rules["$ref"]
            rules = _registry().resolver("campaign.schema.yaml").lookup(reference).contents | rules
        if key not in section and "default" in rules:
            section[key] = copy.deepcopy(rules["default"])
        if isinstance(section.get(key), dict):
            _with_defaults(section[key], rules)
        elif key in section and rules.get("type") == "integer":
            section[key] = int(section[key])  # JSON Schema lets 3.0 pass as an integer
    return section
