"""The two guards, which refuse a request whose recording could not be trusted later."""

import json
import time
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Any

from llmcassette import providers
from llmcassette.base.errors import CassetteError, TimestampLeak, UnpinnedModel
from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.options import Options
from llmcassette.base.paths import format_path, leaves
from llmcassette.base.streams import Stream
from llmcassette.base.text import printable
from llmcassette.guards.timestamps import Leak, clock_at, find_now, is_explained, readings_in
from llmcassette.matching.canonical import Canonical
from llmcassette.providers.fields import CLOCK_FIELDS
from llmcassette.redaction.stream_text import joined_fields


def aliases_of(exchange: Exchange) -> dict[str, str | None]:
    """Those that the table knows or that the response revealed, each with its snapshot if that is known."""
    request = exchange.request
    verdicts = {name: providers.judge(request, name) for _, name in providers.named_models(request)}
    found = {name: verdict.snapshot for name, verdict in verdicts.items() if verdict.kind == "alias"}
    model_call = providers.as_model_call(request)
    if model_call and model_call.model and (served := providers.revealed_alias(exchange)):
        found[model_call.model] = served
    return found


def aliases_in(exchanges: list[Exchange]) -> set[str]:
    return {name for exchange in exchanges for name in aliases_of(exchange)}


class Guards:
    """Judges one test's requests, and notes what its options allowed."""

    def __init__(self, options: Options, supplied: Callable[[], Iterable[Any]]) -> None:
        """`supplied` gives the values that replay will provide again, whose dates are therefore no leak."""
        self.allowed_aliases: set[str] = set()
        self.allowed_timestamps: set[str] = set()
        self._options = options
        self._supplied = supplied
        self._revealed: dict[str, str] = {}
        self._clean: set[str] = set()

    def before_sending(self, request: Request, masked: Canonical, now: float) -> CassetteError | None:
        if leak := self.timestamp_leak(masked, now):
            return TimestampLeak(describe_leak(leak))
        return self.unpinned_model(request)

    def timestamp_leak(self, masked: Canonical, now: float) -> Leak | None:
        clock = clock_at(int(now), time.localtime(now).tm_gmtoff)
        model = masked.target.get("model")
        address = {name: masked.target[name] for name in ("url", "query") if name in masked.target}
        if "query" in address:
            address["query"] = dict(address["query"])
        known = None
        for tree in (masked.body, address):
            for leak, reading in find_now(tree, clock, self._clean, model):
                known = readings_in(self._supplied(), clock.year) if known is None else known
                if is_explained(reading, known, clock):
                    continue
                allowed = self._options.allow_timestamps
                # A date that is allowed covers a fixed time on that day, but not the time that it is now.
                is_fixed = not clock.just_ticked(reading)
                if allowed is not True and not any(
                    leak.value in value or (is_fixed and value in leak.value) for value in allowed if value
                ):
                    return leak
                self.allowed_timestamps.add(leak.value)
        return None

    def unpinned_model(self, request: Request) -> UnpinnedModel | None:
        for path, name in providers.named_models(request):
            verdict = providers.judge(request, name)
            if (verdict.kind == "alias" or name in self._revealed) and not self._allows(name):
                return UnpinnedModel(describe_alias(path, name, verdict.snapshot or self._revealed.get(name)))
        return None

    def after_response(self, exchange: Exchange) -> UnpinnedModel | None:
        """A name that no table knows shows itself to be an alias by being served as a dated one."""
        model_call = providers.as_model_call(exchange.request)
        served = providers.revealed_alias(exchange) if model_call else None
        if not served or not model_call or not model_call.model:
            return None
        self._revealed[model_call.model] = served
        if self._allows(model_call.model):
            return None
        return UnpinnedModel(describe_alias("model", model_call.model, served, was_sent=True))

    def _allows(self, name: str) -> bool:
        allowed = self._options.allow_aliases
        if allowed is True or any(name == glob or fnmatchcase(name, glob) for glob in allowed):
            self.allowed_aliases.add(name)
            return True
        return False


def content_of(exchange: Exchange) -> list[Any]:
    """The values in a response that an application could pass on: all but a model call's own clock fields."""
    body = exchange.response.body
    is_model_call = providers.as_model_call(exchange.request) is not None
    values = list(body.payloads()) if isinstance(body, Stream) else body
    content = [leaf for path, leaf in leaves(values) if not (is_model_call and not CLOCK_FIELDS.isdisjoint(path))]
    if isinstance(body, Stream):
        content += joined_fields(body, skip=CLOCK_FIELDS)
    return content


def _code(text: str) -> str:
    return printable(json.dumps(text, ensure_ascii=False))


def describe_leak(leak: Leak) -> str:
    return f"""\
The request holds the current time, so its recording would never match again. It was not sent.

  {printable(format_path(leak.path)) or "body"}: {_code(leak.value)}

{timestamp_fixes(leak.value)}"""


def timestamp_fixes(value: str) -> str:
    return f"""\
Use one of these:
  freeze the clock        @time_machine.travel("2024-01-15 09:00", tick=False)    # or freezegun
  store the reading       now = current_cassette().remember("now", datetime.now)
  leave it out of the key @llm_cassette(mask=["timestamp"])
  it is a fixed value     @llm_cassette(allow_timestamps=[{_code(value)}])"""


def describe_alias(path: str, name: str, snapshot: str | None, *, was_sent: bool = False) -> str:
    evidence = (
        f"The response came from {_code(snapshot or '')}. It was not recorded."
        if was_sent
        else "The request was not sent."
    )
    pin = (
        f"model={_code(snapshot)}"
        if snapshot
        else 'model="..."    # a dated or versioned name from the provider\'s list'
    )
    return f"""\
{_code(name)} is an alias: the provider can point it at another model while the recording stays the same. {evidence}

  {printable(path)}: {_code(name)}

Use one of these:
  pin a snapshot   {pin}
  accept the risk  @llm_cassette(allow_aliases=[{_code(name)}])"""
