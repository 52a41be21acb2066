"""The manual's links lead somewhere, and its API page names what exists."""

import pkgutil
import re

import pytest

from opsweep.workflow.kind import kind_of
from tests.support.campaign import CHECKOUT

PAGES = [CHECKOUT / "README.md", CHECKOUT / "config/README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
KINDS = sorted(
    path.parent.name for path in (CHECKOUT / "src/opsweep").glob("*/kind.py") if path.parent.name != "workflow"
)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_api_page_names_what_exists():
    names = re.findall(r"`(opsweep\.[\w.]+)", prose(CHECKOUT / "docs/api.md"))
    assert len(names) > 10 and all(map(pkgutil.resolve_name, names))


@pytest.mark.parametrize("kind", KINDS)
def test_the_results_page_lists_every_table_of_a_kind(kind):
    listed = prose(CHECKOUT / "docs/results.md")
    assert [table for table in kind_of(kind).tables if f"`{table}" not in listed] == []
