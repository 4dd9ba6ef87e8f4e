"""WebSocket conversations, frame by frame and with no I/O. A transport calls in from any thread."""
