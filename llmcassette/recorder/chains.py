"""Keeps `missing` mode from mixing old and new calls in a chain that the server remembers."""

from urllib.parse import unquote

from llmcassette import providers
from llmcassette.base.exchange import Exchange, Request, WireRequest
from llmcassette.matching.decoding import plain_content


class Chains:
    def __init__(self) -> None:
        self._replayed: set[str] = set()
        self._live_conversations: set[str] = set()

    def note_replayed(self, exchange: Exchange) -> None:
        self._replayed |= providers.issued_ids(exchange)
        if conversation := providers.conversation_of(exchange.request):
            self._replayed.add(conversation)

    def note_sent(self, request: Request) -> None:
        if conversation := providers.conversation_of(request):
            self._live_conversations.add(conversation)

    def follows_live_call(self, request: Request) -> str | None:
        """The conversation that `request` continues, if a live call has changed it since it was recorded."""
        conversation = providers.conversation_of(request)
        return conversation if conversation in self._live_conversations else None

    def follows_replayed_call(self, wire: WireRequest) -> str | None:
        """An id in `wire` that came from a replayed call. The live server may not know it."""
        if not self._replayed:
            return None
        url, (content, _) = unquote(wire.url), plain_content(wire)
        for name in sorted(self._replayed):
            if f'"{name}"'.encode() in content or (len(name) > 5 and (name in url or name.encode() in content)):
                return name
        return None
