"""What a response says, gathered payload by payload."""

from dataclasses import dataclass, field
from typing import Any

from llmcassette.base.calls import ToolCall, Usage
from llmcassette.providers.json_lookup import parse_json

_SPELLINGS = {
    "stop": "end_turn stop_sequence complete completed finish finished eos eos_token endoftext stop_criteria_met",
    "length": "max_tokens max_output_tokens model_length model_context_window_exceeded error_limit",
    "tool_calls": "tool_use tool_call function_call requires_action",
    "content_filter": (
        "refusal safety recitation blocklist prohibited_content spii image_safety image_prohibited_content "
        "image_recitation model_armor guardrail_intervened content_filtered error_toxic sensitive"
    ),
}
_FINISH_REASONS = {word: reason for reason, words in _SPELLINGS.items() for word in (reason, *words.split())}


def tool_call(name: str, arguments: Any, call_id: str = "") -> ToolCall:
    """A tool call whose arguments came as a value, as JSON text, or not at all."""
    if isinstance(arguments, str):
        arguments = parse_json(arguments) if arguments.strip() else None
    return ToolCall(name, {} if arguments is None else arguments, call_id or None)


@dataclass(slots=True)
class _OpenToolCall:
    start: ToolCall
    is_hosted: bool
    fragments: list[str] = field(default_factory=list)

    def close(self) -> ToolCall:
        arguments = "".join(self.fragments)
        return tool_call(self.start.name, arguments, self.start.id or "") if arguments else self.start


@dataclass(slots=True)
class Answer:
    text: list[str] = field(default_factory=list)
    refusal: list[str] = field(default_factory=list)
    served_model: str = ""
    fingerprint: str = ""
    stop_word: str = ""  # the provider's own word for why the answer ended
    id: str = ""  # read only for endpoints that set `keeps_answer_if`
    kept_ids: set[str] = field(default_factory=set)  # of objects that the server keeps
    users_transcripts: set[str] = field(default_factory=set)  # the ids of those that are not the model's speech
    _counts: dict[str, int] = field(default_factory=dict)
    _calls: list[_OpenToolCall] = field(default_factory=list)
    _call_in_slot: dict[int | None, _OpenToolCall] = field(default_factory=dict)

    def note(self, *, model: str = "", fingerprint: str = "", stop_word: str = "") -> None:
        """Keep the latest of each that is not empty."""
        self.served_model = model or self.served_model
        self.fingerprint = fingerprint or self.fingerprint
        self.stop_word = stop_word or self.stop_word

    def count(
        self,
        *,
        input: int | None = None,
        uncached_input: int | None = None,
        output: int | None = None,
        cache_read: int | None = None,
        cache_write: int | None = None,
    ) -> None:
        """Keep the latest of each token count. Give `uncached_input` where the API leaves cached tokens out."""
        counts = {
            "input": input,
            "uncached": uncached_input,
            "output": output,
            "read": cache_read,
            "write": cache_write,
        }
        self._counts.update((name, count) for name, count in counts.items() if count is not None)

    def add_call(self, call: ToolCall, slot: int | None = None, *, is_hosted: bool = False) -> None:
        """Add a tool call. `slot` is the index under which a stream sends the rest of its arguments.

        The provider runs a hosted one itself.
        """
        self._call_in_slot[slot] = _OpenToolCall(call, is_hosted)
        self._calls.append(self._call_in_slot[slot])

    def call_in(self, slot: int | None) -> ToolCall | None:
        return self._call_in_slot[slot].start if slot in self._call_in_slot else None

    def replace_call(self, call: ToolCall, slot: int | None) -> None:
        if slot in self._call_in_slot:
            self._call_in_slot[slot].start = call
        else:
            self.add_call(call, slot)

    def add_arguments(self, fragment: str, slot: int | None) -> None:
        if slot in self._call_in_slot:
            self._call_in_slot[slot].fragments.append(fragment)

    def start_over(self) -> None:
        """Drop what the deltas gave, because a closing event repeats all of it."""
        for gathered in (self.text, self.refusal, self._calls, self._call_in_slot):
            gathered.clear()

    def tool_calls(self, *, hosted: bool = False) -> list[ToolCall]:
        return [call.close() for call in self._calls if call.is_hosted == hosted]

    def finish_reason(self) -> str | None:
        reason = _FINISH_REASONS.get(self.stop_word.lower(), self.stop_word)
        # Several APIs have no word of their own for stopping to call a tool.
        calls_a_tool = not all(call.is_hosted for call in self._calls)
        return "tool_calls" if reason == "stop" and calls_a_tool else reason or None

    def usage(self) -> Usage | None:
        if not self._counts:
            return None
        count = self._counts.get
        read, written = count("read", 0), count("write", 0)
        return Usage(count("input", count("uncached", 0) + read + written), count("output", 0), read, written)
