"""The gRPC methods that ask a model."""

import re

_MODEL_METHOD = re.compile(
    r"/xai_api\.(Embedder|Image|Sample|Tokenize)/"
    r"|/xai_api\.Chat/(GetCompletion|StartDeferredCompletion|CompactContext)"
    r"|/xai_api\.Video/(Generate|Extend)"
    r"|/google\.cloud\.aiplatform\.\w+\.(Prediction|LlmUtility)Service/"
    r"|/google\.ai\.generativelanguage\.\w+\.(Generative|Prediction|Text|Discuss)Service/"
)


def is_model_method(method: str) -> bool:
    """`method` is spelled `/package.Service/Method`."""
    return _MODEL_METHOD.match(method) is not None
