"""The waits of a playback, for the clients that block."""

import time


def pause(seconds: float) -> None:
    if seconds:  # even `sleep(0)` is a system call, and a stream has thousands of events
        time.sleep(seconds)
