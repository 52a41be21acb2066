import re
import tomllib

import pytest
import yaml

from tests.support.campaign import CHECKOUT

PYPI_NAMES = {"matplotlib-base": "matplotlib", "python-flatbuffers": "flatbuffers"}
ENVIRONMENTS = sorted((CHECKOUT / "workflow/envs").glob("*.yaml"))


def test_each_script_has_a_rule_and_an_environment_of_its_name():
    rules = "".join(path.read_text() for path in (CHECKOUT / "rules").glob("*.smk"))
    named = re.findall(r"^rule (\w+):.*?envs/(\w+)\.yaml.*?scripts/(\w+)\.py", rules, re.DOTALL | re.MULTILINE)
    scripts = sorted(path.stem for path in (CHECKOUT / "scripts").glob("*.py"))
    assert sorted(named) == [(script, script, script) for script in scripts]
    assert [path.stem for path in ENVIRONMENTS] == scripts


@pytest.mark.parametrize("path", ENVIRONMENTS, ids=lambda path: path.stem)
def test_environments_pin_the_locked_versions(path):
    locked = {
        (package["name"], package.get("version"))
        for package in tomllib.loads((CHECKOUT / "uv.lock").read_text())["package"]
    }
    environment = yaml.safe_load(path.read_text())
    assert environment["channels"] == ["conda-forge"]
    for entry in environment["dependencies"]:
        for pin in entry["pip"] if isinstance(entry, dict) else [entry]:
            name, _, version = pin.partition(";")[0].strip().replace("==", "=").partition("=")
            assert name in ("python", "pip") or (PYPI_NAMES.get(name, name), version) in locked
