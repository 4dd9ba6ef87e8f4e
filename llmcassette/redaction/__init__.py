"""Takes secrets out of requests and responses.

It runs before a request is hashed, shown or written, so no other package has to think about secrets. It can fail in
two ways, and both are faults: leaving a secret in, and altering data that is not one.
"""
