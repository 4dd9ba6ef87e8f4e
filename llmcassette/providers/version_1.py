"""Where key version 1 looked for a model's name."""

import re

MODEL_FIELD = re.compile(r"models|((moderation|generateContentRequest|models|fallbacks|tools|requests)\.)?model")
