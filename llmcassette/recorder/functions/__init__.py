"""Calls of `@recorded` functions: their arguments as a request, and their result or exception as a response.

A name in a file is only ever compared with the names of classes that are loaded already. Nothing is imported or
unpickled for it. What replay would not give back as it was fails while recording.
"""
