"""Decides, for each request of one test, whether to replay, send or refuse it."""
