"""Who is told of a child process that no cassette covers. The pytest plugin imports this at start-up."""

from collections.abc import Callable

listeners: list[Callable[[], None]] = []
