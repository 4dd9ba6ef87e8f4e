"""The manual is true: its reference has the code's names, its links lead somewhere, and its examples run."""

import argparse
import ast
import inspect
import json
import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

import llmcassette
from llmcassette import CassetteError, llm_cassette
from llmcassette.base.api_keys import KEY_VARIABLES
from llmcassette.base.options import Options
from llmcassette.cli import build_app
from llmcassette.pytest_plugin import vcr
from tests.sockets.servers import Realtime, SocketServer
from tests.support import answers
from tests.support.server import Reply

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "llmcassette"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
VARIABLE = r"\b(?:LLMCASSETTE_[A-Z_]+|NO_COLOR|FORCE_COLOR)\b"


@pytest.fixture(scope="module")
def tokens():
    return {page: MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8")) for page in PAGES}


def names_in_the_reference():
    """By kind, which is the heading of their table's first column."""
    text = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    names = defaultdict(set)
    for kind, rows in re.findall(r"^\| (.+?) \|.*\n\|-.*\n((?:\|.*\n)+)", text, re.MULTILINE):
        for row in rows.splitlines():
            cells = row.split("|")[1:-1]
            assert cells[-1].endswith(". "), row
            named = names_in(cells[0])
            names[kind.lower()] |= named
            if kind == "Command":
                names["flag"] |= {f"{command} {flag}" for command in named for flag in names_in(cells[1])}
    return names


def names_in(cell):
    return set(re.findall(r"`([\w-]+)[^`]*`", cell))


def sources(pattern, folder=PACKAGE):
    return [path.read_text(encoding="utf-8") for path in folder.rglob(pattern)]


def public_fixtures(folder):
    return {
        node.name
        for source in sources("*.py", folder)
        for node in ast.walk(ast.parse(source))
        if any("pytest.fixture" in ast.unparse(one) for one in getattr(node, "decorator_list", ()))
        and not node.name.startswith("_")
    }


def names_in_the_code(config):
    app = typer.main.get_command(build_app())
    flags = {name: [flag for one in command.params for flag in one.opts] for name, command in app.commands.items()}
    flags["llmcassette"] = [
        *(flag for one in app.params for flag in one.opts),
        *app.context_settings["help_option_names"],
    ]
    pytest_flags = config._parser.getgroup("llmcassette").options
    vcr_fixtures = public_fixtures(PACKAGE / "pytest_plugin/vcr")
    variables = set(re.findall(VARIABLE, "".join(sources("*.py"))))
    repository_variables = set(re.findall(r"\bvars\.(\w+)", "".join(sources("*.jinja"))))
    provider_keys = {group[0] for group in KEY_VARIABLES.values()}
    return {
        "option": set(Options.model_fields),
        "pytest flag": {one.names()[0] for one in pytest_flags if one.attrs().get("help") != argparse.SUPPRESS},
        "marker": {line.partition("(")[0] for line in config.getini("markers") if line.startswith("llm")},
        "fixture": public_fixtures(PACKAGE / "pytest_plugin") - vcr_fixtures,
        "variable": (variables - repository_variables) | provider_keys,
        "repository variable": repository_variables,
        "command": set(flags),
        "flag": {f"{command} {flag}" for command in flags for flag in flags[command] if flag.startswith("-")},
        "vcr name": {*vcr._FLAGS, *(re.match(r"\w+", mark)[0] for mark in vcr._MARKS), *vcr_fixtures},
        "error": {name for name in llmcassette.__all__ if is_particular_error(getattr(llmcassette, name))},
    }


def is_particular_error(value):
    return inspect.isclass(value) and issubclass(value, CassetteError) and value is not CassetteError


def test_the_reference_lists_just_the_names_that_the_code_has(pytestconfig):
    def flat(names):
        return {f"{kind}: {name}" for kind in names for name in names[kind]}

    assert flat(names_in_the_reference()) == flat(names_in_the_code(pytestconfig))
    arguments = inspect.signature(llm_cassette).parameters.keys() - {"options", *Options.model_fields}
    assert arguments == {"name", "mode"}, "the reference gives these in the signature above its options"


def test_no_page_names_a_flag_or_variable_that_the_reference_lacks():
    listed = set().union(*names_in_the_reference().values()) | {"LLMCASSETTE_TRAFFIC"}  # only our own tests read it
    named = {
        (page.name, name)
        for page in PAGES
        for name in re.findall(rf"{VARIABLE}|(?<![\w-])--llm-[a-z-]+", page.read_text(encoding="utf-8"))
    }
    assert ("README.md", "LLMCASSETTE_MODE") in named
    assert {(page, name) for page, name in named if name not in listed} == set()


def anchors(page_tokens):
    """As GitHub makes them."""
    titles = (page_tokens[at + 1] for at, token in enumerate(page_tokens) if token.type == "heading_open")
    slugs = [re.sub(r"[^\w -]", "", "".join(part.content for part in one.children).lower()) for one in titles]
    return {
        slug.replace(" ", "-") + (f"-{repeats}" if (repeats := slugs[:at].count(slug)) else "")
        for at, slug in enumerate(slugs)
    }


def test_every_link_resolves_and_every_page_is_linked_from_the_readme(tokens):
    links = [
        (page, part.attrs.get("href") or part.attrs["src"])
        for page in PAGES
        for token in tokens[page]
        for part in token.children or ()
        if part.type in ("link_open", "image")
    ]
    in_messages = re.findall(r"\bdocs/[\w.-]+\.(?:md|json)(?:#[\w-]+)?", "".join(sources("*.py") + sources("*.jinja")))
    broken, from_readme = [], {PAGES[0]}
    for page, link in [*links, *((ROOT / "the package", link) for link in in_messages)]:
        if (parts := urlsplit(link)).scheme:
            continue
        target = (page.parent / parts.path).resolve() if parts.path else page
        if not target.exists() or (parts.fragment and parts.fragment not in anchors(tokens.get(target.resolve(), []))):
            broken.append(f"{page.name}: {link}")
        if page == PAGES[0]:
            from_readme.add(target)
    assert broken == []
    assert set(PAGES) - from_readme == set()


def example_files(tokens):
    """A page's Python blocks make one test module. One that starts with `# name.py` is that file."""
    files = defaultdict(list)
    for page in set(PAGES) - {ROOT / "docs/development.md"}:
        for block in (token.content for token in tokens[page] if token.type == "fence" and token.info == "python"):
            named = re.match(r"# (\w+)\.py\n", block)
            files[named[1] if named else f"test_{page.stem.replace('-', '_')}"].append(block)
    return {name: "\n\n".join(blocks) for name, blocks in files.items()}


def answer(seen):
    triage = json.dumps({"topic": "refund", "confidence": 0.9})
    body, kind = answers.build(seen, triage if "response_format" in seen.json else "They want a refund for AB-1234.")
    return Reply(body, headers={"content-type": kind})


def test_the_examples_record_and_replay(tokens, project, server, monkeypatch):
    files = example_files(tokens)
    # Those of child processes are only imported: they need Node and uvicorn, and `compat` tests their like.
    tests = sum(source.count("\ndef test_") for name, source in files.items() if name != "test_processes")
    sockets = SocketServer(Realtime(prefix="Hello."))
    project.makepyfile(**files)
    # Loading certificates for each client would be most of the time, and loopback needs none.
    project.makeconftest(
        f"""
        import ssl, pytest

        ssl.SSLContext.load_verify_locations = ssl.SSLContext.set_default_verify_paths = lambda *args, **kwargs: None

        @pytest.fixture(autouse=True)
        def stand_in(request, monkeypatch):
            is_socket = request.path.stem == "test_websockets"
            monkeypatch.setenv("OPENAI_BASE_URL", "http://{sockets.address}/v1" if is_socket else "{server.url}/v1")
        """
    )
    server.respond = answer
    arguments = ("-k", "not test_processes", "-W", "error::llmcassette.CassetteWarning")
    try:
        with monkeypatch.context() as recording:
            recording.setenv("OPENAI_API_KEY", "fake")
            project.run_tests(*arguments, "--llm-mode=record", "--llm-tier=all").assert_outcomes(passed=tests)
    finally:
        sockets.stop()
        server.stop()
    live_only = sum(source.count("@pytest.mark.llm_eval") for source in files.values())
    project.run_tests(*arguments, "--llm-offline").assert_outcomes(passed=tests - live_only)
