"""These names are in `fields`."""

from llmcassette.providers.fields import CLOCK_FIELDS, ID_FIELDS, MAYBE_USER_DATA, NOISE_FIELDS, holds_user_data

__all__ = ["CLOCK_FIELDS", "ID_FIELDS", "MAYBE_USER_DATA", "NOISE_FIELDS", "holds_user_data"]
