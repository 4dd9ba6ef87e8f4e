"""What live calls cost, and a limit on it that several processes share."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, TypedDict

from llmcassette import providers
from llmcassette.base.calls import Call
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.text import count, dollars, printable
from llmcassette.base.urls import host_and_port, is_loopback
from llmcassette.files.storage import locked
from llmcassette.providers.fields import runs_in_background
from llmcassette.providers.prices import Price, price_of


class Spending(TypedDict):
    """Plain data, so that it can travel between processes."""

    calls: int
    input_tokens: int
    output_tokens: int
    dollars: float
    unpriced: int  # calls whose cost is not known in full
    served_models: list[str]


def spending_of(calls: list[Call]) -> Spending:
    answered = [call for call in calls if call.response.ok]
    prices = list(map(price_of, answered))
    return Spending(
        calls=len(calls),
        input_tokens=sum(call.usage.input_tokens for call in calls if call.usage),
        output_tokens=sum(call.usage.output_tokens for call in calls if call.usage),
        dollars=float(sum(price.dollars for price in prices)),
        unpriced=sum(not price.is_whole for price in prices),
        served_models=sorted({name for call in answered if (name := call.served_model or call.model)}),
    )


def describe(parts: Iterable[Spending]) -> str:
    parts = list(parts)
    if not (calls := sum(part["calls"] for part in parts)):
        return "no model calls"
    tokens = sum(part["input_tokens"] + part["output_tokens"] for part in parts)
    spent, unpriced = sum(part["dollars"] for part in parts), sum(part["unpriced"] for part in parts)
    price = dollars(spent)
    if unpriced:
        price = f"at least {price}, with {count(unpriced, 'call')} of unknown cost" if spent else "cost unknown"
    models = sorted({model for part in parts for model in part["served_models"]})
    served = f", served by {printable(', '.join(models))}" if models else ""
    used = count(tokens, "token") if tokens else "tokens not reported"  # a stream has to be asked for them
    return f"{count(calls, 'call')}, {used}, {price}{served}"


class Budget:
    """A call's cost is known only when it ends, so those in flight when the limit is reached still count."""

    def __init__(self, limit: float, folder: Path) -> None:
        self.folder = folder
        self._limit = Decimal(str(limit))

    @contextmanager
    def _ledger(self) -> Iterator[dict[str, Any]]:
        file = self.folder / "spent.json"
        with locked(self.folder):
            empty = {"spent": "0", "refused": 0, "unpriced": 0, "unbounded": {}}
            ledger = json.loads(file.read_bytes()) if file.exists() else empty
            yield ledger
            file.write_text(json.dumps(ledger), encoding="ascii")

    def charge(self, exchange: Exchange) -> None:
        call = providers.read_call(exchange)
        if call is None or not call.response.ok:
            return
        price = price_of(call)
        with self._ledger() as ledger:
            ledger["spent"] = str(Decimal(ledger["spent"]) + price.dollars)
            ledger["unpriced"] += not price.is_whole
            if not price.is_whole and (cause := _why_unbounded(call, price)):
                ledger["unbounded"][str(call.model)] = cause

    def refusal(self, request: Request) -> CassetteError | None:
        model_call = providers.as_model_call(request)
        if model_call is None:
            return None
        with self._ledger() as ledger:
            if (spent := Decimal(ledger["spent"])) >= self._limit:
                message = (
                    f"The budget of {dollars(self._limit)} is spent ({dollars(spent)} so far), so this call was not "
                    "sent. Raise the budget, or take fewer samples."
                )
            elif cause := ledger["unbounded"].get(str(model_call.model)):
                message = (
                    f"The budget cannot limit {printable(str(model_call.model))}, so this call was not sent: {cause}. "
                    "To accept an unknown cost, run without a budget."
                )
            else:
                return None
            ledger["refused"] += 1
        return CassetteError(message)

    def summary(self) -> str:
        with self._ledger() as ledger:
            spent = dollars(Decimal(ledger["spent"]))
            parts = [
                f"spent {f'at least {spent}' if ledger['unpriced'] else spent} of a budget of {dollars(self._limit)}"
            ]
            if ledger["unpriced"]:
                parts.append(f"{count(ledger['unpriced'], 'call')} of unknown cost")
            if ledger["refused"]:
                parts.append(f"{count(ledger['refused'], 'call')} refused")
        return "; ".join(parts)


def _why_unbounded(call: Call, price: Price) -> str | None:
    """Why more calls like this unpriced one could run up any bill, unless it is a local model's or was cut short."""
    if is_loopback(host_and_port(call.request.url)[0]):
        return None
    if price.unpriced_fees:
        return f"no price is known for its {' and '.join(price.unpriced_fees)}"
    if call.usage:
        return "the installed genai-prices has no price for it"
    if call.response.turn and (socket := providers.socket_at(call.request.url)) and not socket.reports_tokens:
        return "it is billed by time, which its responses do not report"
    if runs_in_background(call.request.body) and not call.finish_reason:
        return "a background response reports its usage only later"
    if (call.text or call.tool_calls or isinstance(call.response.body, bytes)) and not (
        call.response.ending or call.response.turn
    ):
        return 'its responses report no usage (an OpenAI stream needs stream_options={"include_usage": True})'
    return None
