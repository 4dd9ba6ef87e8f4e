"""Claude through Bedrock Invoke: Anthropic's answers in Bedrock's frames."""

from collections.abc import Iterator
from dataclasses import replace

from llmcassette.providers.writers import anthropic, bedrock_converse
from llmcassette.providers.writers.turn import Turn, line


def _events(turn: Turn) -> Iterator[str]:
    for payload in anthropic.payloads(turn):
        yield bedrock_converse.frame("chunk", f'{{"bytes":base64({line(payload)})}}')


CLAUDE_WRITER = replace(bedrock_converse.WRITER, whole=anthropic.whole, events=_events)
