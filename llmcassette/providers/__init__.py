"""What llmcassette knows about model APIs: which requests are model calls, how to read them, and their prices.

`writers` makes the answers of a script, and is imported only by a test that has one.

Reading never raises: a part that is missing or of the wrong type reads as empty. Stored keys contain each endpoint's
`operation`, so that name never changes.
"""

from llmcassette.providers.model_calls import ModelCall, as_model_call, has_model_path, socket_at
from llmcassette.providers.pins import Verdict, judge, named_models, picks_a_model, revealed_alias
from llmcassette.providers.reading import read_call, read_details, served_model, usage
from llmcassette.providers.resources import conversation_of, is_resource, issued_ids

__all__ = [
    "ModelCall",
    "Verdict",
    "as_model_call",
    "conversation_of",
    "has_model_path",
    "is_resource",
    "issued_ids",
    "judge",
    "named_models",
    "picks_a_model",
    "read_call",
    "read_details",
    "revealed_alias",
    "served_model",
    "socket_at",
    "usage",
]
