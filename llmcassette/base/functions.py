"""How a call of a `@recorded` function is spelled as a request and a response.

The request's URL names the function, and its body holds the arguments by name. The response's body has `returned`,
or else `raised` and `message`. Its other fields only help to rebuild the value or the exception.
"""

from llmcassette.base.exchange import Request, WireRequest

CALL = "CALL"  # in place of an HTTP method
_SCHEME = "python:"

RETURNED, RAISED = 200, 500  # in place of an HTTP status
MODELS = "models"  # the field of a response that names the models which the function called


def url_of(name: str) -> str:
    return _SCHEME + name


def function_in(request: Request | WireRequest) -> str:
    """The name of the function that `request` calls. Empty for any other request."""
    is_call = request.method == CALL and request.url.startswith(_SCHEME)
    return request.url.removeprefix(_SCHEME) if is_call else ""
