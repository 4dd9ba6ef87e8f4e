"""Refuses to record a request that holds the current time or names a model alias.

The guards judge only what is about to be recorded. Replay never asks them, so it depends neither on today's date nor
on a newer table of model names.
"""
