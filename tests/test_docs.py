"""The manual runs, its links lead somewhere, and it leaves out no command or error."""

import re
import shutil
import subprocess
import sys

import pytest
import typer.main

import facetdb
from facetdb.cli import app
from tests.docs.pages import LANGUAGES, PAGES, ROOT, Reader, blocks

CONTRIBUTING = ROOT / "CONTRIBUTING.md"
TEXT = {page: page.read_text(encoding="utf-8") for page in [*PAGES, CONTRIBUTING]}
EXAMPLES = {page: [block for block in blocks(page) if not block.is_outside] for page in PAGES}


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLES[page]], ids=lambda p: p.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Reader(page) as reader:
        for block in EXAMPLES[page]:
            reader.follow(block)


def test_every_block_is_run_or_is_plainly_not_code():
    every = [block for page in PAGES for block in blocks(page)]
    assert [block.place for block in every if block.language not in LANGUAGES] == []
    assert [block.place for block in every if {*block.marks} - {"outside", block.file}] == []
    command = re.compile(r"^(\$ |facetdb [a-z]+ \S+\.facet|import \w+$)", re.M)
    texts = [block for block in every if block.language == "text"]
    assert [block.place for block in texts if command.search(block.text)] == []
    fences = sum(len(re.findall(r"^ *(```|~~~)", text, re.M)) for text in map(TEXT.get, PAGES))
    assert fences == 2 * len(every)


@pytest.mark.sqlite
def test_what_contributing_adds_to_the_source_works(tmp_path):
    shutil.copytree(ROOT / "src/facetdb", tmp_path / "src/facetdb")
    program = ""
    for block in blocks(CONTRIBUTING):
        if not block.file:
            program += block.text
        elif block.language == "diff":
            lines, path = block.text.splitlines(keepends=True), tmp_path / block.file
            before = "".join(line[1:] for line in lines if line[0] == " ")
            source = path.read_text(encoding="utf-8")
            assert source.count(before) == 1, block.place
            path.write_text(source.replace(before, "".join(line[1:] for line in lines)), "utf-8")
        else:
            (tmp_path / block.file).parent.mkdir(exist_ok=True)
            (tmp_path / block.file).write_text(block.text, encoding="utf-8")
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path / "src", check=True)


@pytest.mark.parametrize("page", [*PAGES, CONTRIBUTING], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", TEXT[page]):
        linked = (page.parent / path).resolve() if path else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", TEXT[linked], re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_no_page_has_a_blank_left_to_fill():
    assert [page.name for page in PAGES if re.search(r"@[A-Z_]+@|TODO", TEXT[page])] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in TEXT[PAGES[0]]] == []


def test_every_command_and_option_is_described():
    manual = "".join(TEXT.values())
    for name, command in typer.main.get_command(app).commands.items():
        assert f"`facetdb {name} " in TEXT[ROOT / "docs/cli.md"]
        options = [flag for option in command.params for flag in option.opts if flag[:2] == "--"]
        assert [flag for flag in options if flag not in manual] == []


def test_every_error_is_described():
    errors = [name for name in facetdb.__all__ if hasattr(getattr(facetdb, name), "retryable")]
    page = TEXT[ROOT / "docs/transactions.md"]
    assert [name for name in errors if f"{name}`" not in page] == []
