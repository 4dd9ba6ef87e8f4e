"""The options, declared once for keywords and for `[tool.llmcassette]`."""

import difflib
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, ValidationError

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.paths import parse_path
from llmcassette.base.urls import DOT_SEGMENT

NAMED_MASKS = ("timestamp", "uuid", "tmp_path")


def _suggestion(word: str, choices: list[str]) -> str:
    close = difflib.get_close_matches(word, choices, n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | re.Pattern) else value


def _in_order(steps: Any) -> Any:
    if isinstance(steps, set | frozenset):
        raise ValueError("a set has no order")
    return steps


def _as_list_or_true(value: Any) -> Any:
    return [] if value is False else _as_list(value)


def _json_path(text: str) -> str:
    parse_path(text)
    return text


def _pattern(value: Any) -> re.Pattern[str]:
    try:
        pattern = re.compile(value.removeprefix("re:")) if isinstance(value, str) else value
    except re.error as error:
        raise ValueError(f"{value!r} is not a regular expression: {error}") from None
    if not isinstance(pattern, re.Pattern) or not isinstance(pattern.pattern, str):
        raise ValueError(f"{value!r} is not a text pattern")
    if pattern.fullmatch(""):
        raise ValueError(f"the pattern {pattern.pattern!r} matches empty text")
    return pattern


def _mask(value: Any) -> str | re.Pattern[str]:
    if not isinstance(value, str) or value.startswith("re:"):
        return _pattern(value)
    if value not in NAMED_MASKS:
        raise ValueError(f"{value!r} is not a mask.{_suggestion(value, list(NAMED_MASKS))}".removesuffix("."))
    return value


def _host_glob(text: str) -> str:
    host, slash, rest = text.partition("/")
    path = slash + rest
    if "://" in text:
        raise ValueError(f"{text!r} is a URL; leave out the scheme")
    if not host:
        raise ValueError(f"{text!r} names no host; {'*' + text!r} would cover every host")
    if re.fullmatch(r"[\d.]+/\d\d?|[\da-f:]*::[\da-f:]*/\d+", text):
        raise ValueError(f"{text!r} is a network; write it as a glob, such as '10.0.*'")
    if "?" in path or "#" in path:
        raise ValueError(f"{text!r} has a query or a fragment, but only the path is compared; leave that out")
    if DOT_SEGMENT.search(path):
        raise ValueError(f"{text!r} has . or .. in its path, so it would cover nothing")
    # A connection is judged as its host's root would be, and any path can follow on it.
    if path == "/":
        raise ValueError(f"{text!r} has an empty path; write {host!r} for the whole host, or go on after the slash")
    return text


def _varies(table: Any, prefix: str = "") -> dict[str, float | str]:
    if not isinstance(table, Mapping):
        raise ValueError(f"{table!r} is not a table")
    flat: dict[str, float | str] = {}
    for name, leeway in table.items():
        path = _json_path(f"{prefix}{name}")
        if isinstance(leeway, Mapping):  # TOML reads an unquoted `escalate.note` as a table in a table
            flat |= _varies(leeway, f"{path}.")
        elif leeway == "any" or (type(leeway) in (int, float) and 0 <= leeway < math.inf):
            flat[path] = leeway
        else:
            raise ValueError(f"{leeway!r} for {path!r} is not valid")
    return flat


_Listed = BeforeValidator(_as_list)
_Names = Annotated[tuple[str, ...], _Listed]
_Hosts = Annotated[tuple[Annotated[str, AfterValidator(_host_glob)], ...], _Listed]
_HOSTS_DESCRIPTION = 'a list of globs such as "host", "host:port" or "host/v1/health*"'
_Allowed = Annotated[tuple[str, ...] | Literal[True], BeforeValidator(_as_list_or_true)]


class Options(BaseModel):
    """Each description completes the sentence "It takes ..." in an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    dir: Path = Field(default=Path("cassettes"), description="a folder's path")
    ignore: Annotated[tuple[Annotated[str, AfterValidator(_json_path)], ...], _Listed] = Field(
        default=(), description="a list of JSON paths"
    )
    mask: Annotated[tuple[Annotated[Any, AfterValidator(_mask)], ...], _Listed] = Field(
        default=(), description='a list of "timestamp", "uuid", "tmp_path", "re:PATTERN" or compiled patterns'
    )
    allow_aliases: _Allowed = Field(default=(), description="a list of model names or globs, or True")
    allow_timestamps: _Allowed = Field(default=(), description="a list of strings, or True")
    redact: Annotated[tuple[Annotated[Any, AfterValidator(_pattern)], ...], _Listed] = Field(
        default=(), description="a list of regular expressions"
    )
    match_headers: _Names = Field(default=(), description="a list of request header names or globs")
    keep_headers: _Names = Field(default=(), description="a list of response header names")
    passthrough: _Hosts = Field(default=(), description=_HOSTS_DESCRIPTION)
    mute: _Hosts = Field(default=(), description=_HOSTS_DESCRIPTION)
    script: Annotated[tuple[Any, ...], _Listed, BeforeValidator(_in_order)] = Field(
        default=(), description="a list of llmcassette.script's steps"
    )
    pace: float = Field(default=0, ge=0, allow_inf_nan=False, strict=True, description="a number such as 1.0 or 0.1")
    repeat: StrictBool = Field(default=False, description="True or False")
    keep_retries: StrictBool = Field(default=False, description="True or False")
    subprocesses: StrictBool | None = Field(default=None, description="True or False")
    on_unused: Literal["warn", "fail", "ignore"] = Field(default="warn", description='"warn", "fail" or "ignore"')
    placeholder_env: _Names = Field(default=(), description="a list of environment variable names")
    vcr: StrictBool = Field(default=False, description="true or false")
    vcr_plugin: Literal["pytest-recording", "pytest-vcr"] = Field(
        default="pytest-recording", description='"pytest-recording" or "pytest-vcr"'
    )
    varies: Annotated[Any, AfterValidator(_varies)] = Field(
        default_factory=dict, description='a table from a path to how far a number may move, or to "any"'
    )

    def overridden_by(self, nearer: "Options") -> "Options":
        """These options with `nearer` laid over them: lists and tables add up, and any other value is replaced."""
        if not self.model_fields_set:
            return nearer
        update: dict[str, Any] = {}
        for name in nearer.model_fields_set:
            mine, theirs = getattr(self, name), getattr(nearer, name)
            if isinstance(theirs, tuple) and isinstance(mine, tuple):
                update[name] = theirs + mine if name == "script" else tuple(dict.fromkeys(mine + theirs))
            elif isinstance(theirs, dict):
                update[name] = mine | theirs
            elif not (isinstance(theirs, tuple) and theirs):  # a list adds nothing to True
                update[name] = theirs
        return self.model_copy(update=update) if update else self


DEFAULT_OPTIONS = Options.model_construct()


def parse_options(values: Mapping[str, Any], source: str) -> Options:
    """Validate options. `source` says where they came from, for the error."""
    try:
        return Options.model_validate(values) if values else DEFAULT_OPTIONS
    except ValidationError as invalid:
        error = invalid.errors()[0]
    name = str(error["loc"][0])
    if name == "mode":
        raise CassetteConfigError(
            f"{source} sets 'mode', but no config file may switch recording on. "
            "Use LLMCASSETTE_MODE=record or pytest --llm-mode=record."
        )
    if name not in Options.model_fields:
        names = list(Options.model_fields)
        hint = _suggestion(name, [*names, "mode"]) or f" The options are {', '.join(names)}."
        raise CassetteConfigError(f"Unknown option {name!r} in {source}.{hint}")
    cause = str(error["ctx"]["error"]) if error["type"] == "value_error" else f"{values[name]!r} is not valid"
    stop = "" if cause.endswith("?") else "."
    raise CassetteConfigError(
        f"Option {name!r} in {source}: {cause}{stop} It takes {Options.model_fields[name].description}."
    )
