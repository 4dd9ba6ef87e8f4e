"""Watches sockets, so that a client with no transport cannot go live unnoticed.

It records and replays nothing. It only refuses, and each refusal fails the block.
"""
