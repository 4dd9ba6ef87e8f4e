"""The key of a request, and finding the recording that has the same key.

The key holds everything that can change the answer, and nothing else. It is always computed from the stored request,
never read from the file, so a new option or a new release does not outdate a cassette.
"""
