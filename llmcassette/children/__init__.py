"""Brings the HTTP calls of other processes to the route.

`launching` gives each new child the variables of a `Cover`, which point it at a port of this process's one `Server`.
`tunnels` opens a connection, `translator` asks the route about what is the cassette's, and `answering` plays that or
passes it on. Python and Node children run a preload, and send it only what may be the cassette's.

The parent's own environment never changes. Nothing is started, and nothing heavy is imported, until a child needs it.
No child can make the end of a block wait, and a closed server leaves no port, thread or file.
"""

THREAD_NAME = "llmcassette"  # of the server's threads
