"""`llmcassette migrate`: moves a vcrpy suite to our format, with no key and no network.

It runs the suite as it is, runs it again to pair each of today's requests with its old answer, and runs it once more to
prove the new files. Until then all is kept in a temporary folder. A file is replaced only if all its tests have
passed with the new one. The suite is green with any mix of old and new files, so an interruption loses nothing.
"""
