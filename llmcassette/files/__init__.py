"""Cassette files: their format, other recorders' formats, and finding, changing and merging them on disk.

Every change takes a lock, reads the file again, and replaces it with one rename. So parallel tests do not overwrite
each other, and a kill or a full disk leaves the old file whole.
"""
