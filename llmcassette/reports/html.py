"""One page that needs nothing else. It has no script: the filters are CSS, and its policy forbids any."""

from typing import Any

import jinja2

from llmcassette.base.text import printable
from llmcassette.comparison.changes import Kind
from llmcassette.reports import model


def render(report: model.Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["a"] = isinstance
    return environment.get_template("page.html").render(report=report, model=model, Kind=Kind, kinds=list(Kind))


def _visible(value: Any) -> Any:
    """Control and direction characters are spelled out; line breaks and tabs stay."""
    if type(value) is not str:
        return value
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in value.split("\n"))
