"""One `Translator` for each HTTP library, and one way to put a `Tap` on each library's WebSockets.

A translator says how to read its library's request, send it, and build that library's responses and exceptions. It
decides nothing itself. It is handed its library, and imports none but the standard library's.
"""
