"""One translator for each HTTP library.

A translator turns its library's request into a `WireRequest`, asks for a plan, and carries the plan out with that
library's own responses and exceptions. It decides nothing itself. It is handed its library, and imports none but the
standard library's.
"""
