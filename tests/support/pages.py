"""Reading an HTML page, by its tags or in a browser."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

HOSTILE = (
    "</pre></details><script>x()</script>\n\n```\n"
    "# @team #1 [a](http://x) ![i](y) `b` $x$ | \x1b[2J\u202e\ud800 {{7*7}}"
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.open, self.prose, self.text = set(), [], "", ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.open.append(tag)

    def handle_endtag(self, tag):
        self.open.remove(tag)

    def handle_data(self, text):
        self.text += text
        self.prose += "" if {"pre", "code"} & set(self.open) else text


def in_light_and_dark(test):
    schemes = [(1, "rgb(255, 255, 255)"), (0, "rgb(16, 19, 24)")]
    test = pytest.mark.parametrize(("scheme", "background"), schemes)(test)
    return pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")(test)


def probed(folder, page, probe, scheme):
    """`probe` has the page in a frame, as review.html, and leaves JSON as its own text."""
    (folder / "review.html").write_text(page, encoding="utf-8")
    (folder / "probe.html").write_text(probe)
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync
        --disable-component-update --allow-file-access-from-files --dump-dom""".split()
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--blink-settings=preferredColorScheme={scheme}"]
    command = ["chromium", *flags, f"--user-data-dir={folder / 'profile'}", (folder / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(Page(dom).text)
