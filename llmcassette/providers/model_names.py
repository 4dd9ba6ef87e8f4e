"""Every model that a request names, for the guard against aliases."""

import re

from llmcassette.base.exchange import Request
from llmcassette.base.paths import JsonPath, format_path, leaves
from llmcassette.providers.hosts import address_of
from llmcassette.providers.json_lookup import object_at
from llmcassette.providers.model_calls import as_model_call

# Paths in a body, without their list indexes. A field called `model` anywhere else may be the user's own data.
_MODEL_FIELD = re.compile(
    r"""
    (requests\.(params|body)\.|agent\.|agent_config\.)?  # an item of a batch, or an agent's settings
        (models|model\.id|((moderation|generateContentRequest|models|fallbacks|tools|requests)\.)?model)
    | events\.outcome\.model  # OpenAI's agents
    | (agent\.)?multiagent\..+\.model  # Anthropic's agents
    | guardrails\.\w+\.model_name  # Mistral
    | modelId | (collaborators\.)?foundationModel | .+Configurations?\.(modelArn|foundationModel)  # Bedrock
    | (client|earlier)_frames\.(setup\.|response\.|session\.((audio\.input\.|input_audio_)transcription\.)?)?model
    | (client|earlier)_frames\.(events|session\.delegation\.(responses|decisions))\.model
    """,
    re.VERBOSE,
)
# These hold the prompt, which can be large and picks no model.
_PROMPT_FIELDS = frozenset({"messages", "input", "inputs", "contents"})
_PICKS_A_MODEL = re.compile(
    r"""
    ( /v\d\w*/(agents(/sessions|/templates)?|sessions|deployments)(/[^/]+)?
    | /v\d\w*/(dreams|messages/batches|batch/jobs|embed-jobs) | /batchPredictionJobs
    | /models/(?P<model>[^/:]+):(batchGenerateContent|asyncBatchEmbedContent)
    | /knowledgebases/.+/retrieve
    )$
    """,
    re.VERBOSE,
)


def picks_a_model(request: Request) -> bool:
    """Whether a request sets up work for a model, such as an agent or a batch, without being a model call."""
    return (
        isinstance(request.body, dict)
        and _PICKS_A_MODEL.search(address_of(request.url).path) is not None
        and as_model_call(request) is None
    )


def named_models(request: Request) -> list[tuple[str, str]]:
    """Pairs of a place, which is `url` or a JSON path, and the model named there. The main model comes first."""
    if found := as_model_call(request):
        in_url = found.model if found.model_in_url else None
    elif path := _PICKS_A_MODEL.search(address_of(request.url).path):
        in_url = path["model"]
    else:
        return []
    in_body = [(format_path(place), name) for place, name in model_fields(request.body)]
    return [("url", in_url), *in_body] if in_url else in_body


def model_fields(body: object) -> list[tuple[JsonPath, str]]:
    """Each place in a body that names a model, with the name."""
    settings = {name: value for name, value in object_at(body).items() if name not in _PROMPT_FIELDS}
    if "model" not in repr(settings.get("tools")).lower():  # they are large, and seldom name one
        settings.pop("tools", None)
    return [
        (place, name)
        for place, name in sorted(leaves(settings), key=lambda leaf: len(leaf[0]))
        if name and isinstance(name, str) and _MODEL_FIELD.fullmatch(".".join(s for s in place if isinstance(s, str)))
    ]
