"""This name is in `fields`."""

from llmcassette.providers.fields import is_output_tool

__all__ = ["is_output_tool"]
