"""Calls, tokens and cost, added up."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from llmcassette.base.calls import Call
from llmcassette.base.text import dollars
from llmcassette.providers.prices import Price, price_of


@dataclass(slots=True)
class Totals:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: Decimal = Decimal(0)
    unpriced_calls: int = 0  # whose price is not known in full
    latencies: list[float] = field(default_factory=list)  # in seconds, of the calls whose recordings say

    @classmethod
    def of(cls, call: Call) -> "Totals":
        price = price_of(call) if call.response.ok else Price()
        tokens = (call.usage.input_tokens, call.usage.output_tokens) if call.usage else (0, 0)
        return cls(1, *tokens, price.dollars, int(not price.is_whole), [call.elapsed] if call.elapsed else [])

    def add(self, *others: "Totals", times: int = 1) -> None:
        for other in others * times:
            self.calls += other.calls
            self.input_tokens += other.input_tokens
            self.output_tokens += other.output_tokens
            self.cost += other.cost
            self.unpriced_calls += other.unpriced_calls
            self.latencies += other.latencies

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def has_price(self) -> bool:
        return bool(self.cost) or self.unpriced_calls < self.calls or not self.calls

    @property
    def shown_cost(self) -> str:
        return f"at least {dollars(self.cost)}" if self.unpriced_calls else dollars(self.cost)

    def as_json(self) -> dict[str, Any]:
        return {
            "calls": self.calls,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cost": float(self.cost) if self.has_price else None,
            "unpriced_calls": self.unpriced_calls,
        }
