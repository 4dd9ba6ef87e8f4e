"""What the command line does with cassettes: compare, check, show, count and prune them.

Reports are posted in public, so recordings are redacted again before they are shown. When in doubt, nothing is deleted.
"""
