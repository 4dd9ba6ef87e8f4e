"""Watches the clients that no transport intercepts, so that none of them goes live unnoticed.

It records and replays nothing. Each module watches one way out of the process, and asks `rules` about what it sees.
"""
