"""Decides what happens to each request, and what is saved when a block ends. Start reading at `route`.

This package touches no socket. It returns a plan, which a transport carries out, so sync and async clients behave
alike. A refused request always fails its block, even if the application hides the error.
"""
