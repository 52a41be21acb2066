"""Turn a campaign's config into its studies, each checked against the model of its kind."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from opsweep.config.check import check, shown
from opsweep.config.matrix import MAX_STUDIES, expand_matrices
from opsweep.config.model import Tag, about, schema_of
from opsweep.config.source import ALL_VERBATIM, verbatim
from opsweep.config.study import Study
from opsweep.problems import ConfigError

# Study names become folders in results/ and runs/, and Snakemake reads braces in a path as wildcards.
STUDY_NAME = re.compile(r"(?![.\s]|report\.html$|problems\.csv$)[^/\\{}\x00-\x1f]{1,80}(?<!\s)")


@dataclass(frozen=True, kw_only=True)
class CampaignSettings:
    studies: Annotated[
        dict[str, dict[str, Any]],
        about(
            "The studies by name, each with its `kind`. The name is a folder in `results/`.",
            minProperties=1,
            maxProperties=MAX_STUDIES,
            message=f"should hold from 1 to {MAX_STUDIES} studies.",
        ),
    ]
    strict: Annotated[bool, about("Fail, after writing the report, if any run was left out.")] = False
    remeasure: Annotated[bool, about("With `--config remeasure=true`, a stored tag is measured anew.")] = False
    tag: Annotated[Tag | None, about("The tag to measure or show in every study, often as `--config tag=TAG`.")] = None


def load_studies(
    config: Mapping[str, Any], kinds: Iterable[str], model_of: Callable[[str], type], texts: Iterable[Any] = ()
) -> dict[str, Study]:
    """`texts` are the config's files with every value as text."""
    if not config:
        raise ConfigError("config/config.yaml is missing or empty. `opsweep init DIR` writes a campaign to start from.")
    texts = [text for text in texts if isinstance(text, dict)]  # a module's user has other configs too
    for text in texts:
        config = verbatim(dict(config), text, schema_of(CampaignSettings))
    check(_plain(config), CampaignSettings)
    sections, kinds = dict(config["studies"]), list(kinds)
    schemas = {name: schema_of(model_of(own["kind"])) for name, own in sections.items() if own.get("kind") in kinds}
    typed = {name: section.get("matrix") for name, section in sections.items()}
    for text in texts:
        written = text.get("studies")
        for name, own in written.items() if isinstance(written, dict) else ():
            if name in schemas and isinstance(own, dict):
                sections[name] = verbatim(sections[name], own, schemas[name])
                typed[name] = verbatim(typed[name], own.get("matrix"), ALL_VERBATIM)
    studies, tag = {}, str(config["tag"]) if "tag" in config else None
    for name, section in expand_matrices(_plain(sections), _plain(typed), schemas).items():
        if not STUDY_NAME.fullmatch(name):
            raise ConfigError(
                f"studies.{name}: a study's name should be text of up to 80 characters that can name a folder in "
                "results/: no slashes, no braces and no leading dot."
            )
        if (kind := section.pop("kind", None)) not in kinds:
            raise ConfigError(f"studies.{name}.kind: should be one of {', '.join(kinds)}; found {shown(kind)}.")
        check(section, model_of(kind), ["studies", name])
        study = Study(name, kind, section, tag, config.get("remeasure", False))
        studies[name] = study.but_profile(tag=tag) if "profile" in section and tag is not None else study
    return studies


def _plain(config: Any) -> Any:
    """YAML reads an unquoted date as one; here it is text."""
    return json.loads(json.dumps(config, default=str))
