"""When two requests are the same, what must not be recorded, and why a request missed."""
