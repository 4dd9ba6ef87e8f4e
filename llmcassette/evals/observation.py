"""What one live run of a test did, in a form that its process can hand to `llmcassette diagnose`."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from llmcassette import providers
from llmcassette.base.calls import Call
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange
from llmcassette.evals.evidence import Failure, failure_of, is_failed_assertion, without_secrets
from llmcassette.evals.spending import Spending, spending_of
from llmcassette.matching.canonical import canonical
from llmcassette.providers.fields import temperatures_in
from llmcassette.recorder.config import Report


@dataclass(frozen=True, slots=True)
class SeenCall:
    key: str
    request: Any
    answer: str
    error: str | None
    aliases: dict[str, str | None]  # each with its snapshot, where one is known
    is_sampled: bool  # False for embeddings and the like, which have no temperature
    temperature: float | None


@dataclass(frozen=True, slots=True)
class Observation:
    failure: Failure | None
    is_assertion: bool
    obstacle: str | None  # why this run says nothing about the test
    calls: list[SeenCall]
    spending: Spending

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=lambda content: f"<bytes {hashlib.sha256(content).hexdigest()[:12]}>")

    @classmethod
    def from_json(cls, text: str) -> Self:
        data = json.loads(text)
        failure, calls = data.pop("failure"), data.pop("calls")
        return cls(failure=failure and Failure(**failure), calls=[SeenCall(**call) for call in calls], **data)


def observe(
    error: BaseException | None, obstacle: str | None, sent: list[Exchange], blocks: Sequence[Report] = ()
) -> Observation:
    def safe_to_show(text: str) -> str:
        for block in blocks:  # each knows the credentials that its calls carried, and its own `redact`
            text = block.safe_to_show(text)
        return without_secrets(text)

    if isinstance(error, CassetteError):
        obstacle = "llmcassette stopped the test"
    calls = {exchange: call for exchange in sent if (call := providers.read_call(exchange))}
    return Observation(
        failure=failure_of(error, safe_to_show) if error else None,
        is_assertion=error is not None and is_failed_assertion(error),
        obstacle=obstacle and safe_to_show(f"{obstacle}. {type(error).__name__}: {error}"),
        # An attempt that the SDK repeated is the same request, and had no say in the outcome.
        calls=[_seen(exchange, call) for exchange, call in calls.items() if not exchange.retried],
        spending=spending_of(list(calls.values())),
    )


def _seen(exchange: Exchange, call: Call) -> SeenCall:
    request, response = exchange.request, exchange.response
    verdicts = {name: providers.judge(request, name) for _, name in providers.named_models(request)}
    aliases = {name: verdict.snapshot for name, verdict in verdicts.items() if verdict.kind == "alias"}
    if call.model and (served := providers.revealed_alias(exchange)):
        aliases[call.model] = served
    temperatures = temperatures_in(request.body)
    form = canonical(request)
    return SeenCall(
        key=exchange.key,
        request=form.target | (form.body if isinstance(form.body, dict) else {"body": form.body}),
        answer=json.dumps([call.text, *([tool.name, tool.arguments] for tool in call.tool_calls)]),
        error=None if response.ok else f"HTTP {response.status}" if response.status else response.ending,
        aliases=aliases,
        is_sampled=bool(call.text or call.tool_calls),
        temperature=temperatures[0] if temperatures else None,
    )
