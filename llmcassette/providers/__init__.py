"""What llmcassette knows about model APIs: which requests are model calls, how to read them, which names are pinned."""

from llmcassette.providers.extras import read_extras
from llmcassette.providers.pins import Verdict, judge, revealed_alias
from llmcassette.providers.reading import read_call, served_model, usage
from llmcassette.providers.resources import conversation_of, is_resource, issued_ids
from llmcassette.providers.routing import Route, has_model_path, named_models, route

__all__ = [
    "Route",
    "Verdict",
    "conversation_of",
    "has_model_path",
    "is_resource",
    "issued_ids",
    "judge",
    "named_models",
    "read_call",
    "read_extras",
    "revealed_alias",
    "route",
    "served_model",
    "usage",
]
