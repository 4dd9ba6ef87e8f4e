"""Turns recordings into the bytes of a cassette file, and back.

Whatever is written reads back equal. Every released format stays readable. A damaged file raises an error with its line
and cause, and is never taken for an empty one.
"""
