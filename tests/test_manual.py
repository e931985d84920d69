"""The manual's examples run, and its links lead somewhere, and its API reference is whole."""

import re
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell

import bayesloom

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def page_name(page):
    return str(page.relative_to(ROOT))


def blocks(page):
    return re.findall(r"^```(python|sql)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=page_name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shell = InteractiveShell.instance()
    try:
        for language, code in blocks(page):
            if language == "sql":
                shell.user_ns["db"].execute(code)
            else:
                shell.run_cell(code).raise_error()
    finally:
        InteractiveShell.clear_instance()


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_lists_every_public_name():
    listed = re.findall(r"^   (\w+)$", (ROOT / "docs/api.rst").read_text(), re.MULTILINE)
    charts = {name for name, value in vars(bayesloom.charts).items() if callable(value)}
    assert set(listed) == {*bayesloom.__all__, *charts} - {"charts"}
