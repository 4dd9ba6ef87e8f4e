"""An old interaction as we would store it, and whether its answer fits what the test asks today."""

from dataclasses import replace

from llmcassette.base.exchange import Exchange, Request, WireRequest
from llmcassette.base.options import Options
from llmcassette.foreign.found_secrets import is_stand_in
from llmcassette.matching.decoding import decode_request
from llmcassette.matching.masks import Masker
from llmcassette.matching.stored_keys import with_key
from llmcassette.redaction.redactor import Redactor
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.vcr_suites.messages import wire_of
from llmcassette.vcr_suites.old_files import Interaction


def stored_form(interaction: Interaction, options: Options, redactor: Redactor) -> Exchange:
    scrubber, wire = Scrubber(options, redactor), wire_of(interaction.request)
    # What a filter wrote over a key may stand in the URL or the body too, and a replay would not take it for a secret.
    stand_ins = set(filter(is_stand_in, wire.headers.values()))
    sent, received = (
        {name: value for name, value in message.headers.items() if value not in stand_ins}
        for message in (wire, interaction.response)
    )
    scrubber.note(WireRequest(wire.method, wire.url, sent, b""))
    request = scrubber.redactor.request(decode_request(wire, options.match_headers))
    response = scrubber.response(replace(interaction.response, headers=received), request, sent)
    return with_key(Exchange(request, response, recorded=interaction.recorded, key_version=1))


def comparable(old: Exchange, today: Request) -> Request:
    """`today` without the headers that `old` lacks, which proves nothing: suites filter headers out."""
    return replace(today, headers={name: value for name, value in today.headers.items() if name in old.request.headers})


def is_another_request(old: Exchange, today: Request, masker: Masker) -> bool:
    key = masker.fair_to([old]).request_key
    return key(old.request) != key(comparable(old, today))
