"""Brings the HTTP calls of other processes to the route.

`launching` gives each new child the variables of a `Cover`, which point it at a small `Server` in this process. The
server is a translator like any transport: it asks the route, with the scope that it was handed, and decides nothing.

The parent's own environment never changes. Nothing is started, and nothing heavy is imported, until a child needs it.
No child can make the closing of a server wait, and a closed server leaves no port, thread or file.
"""
