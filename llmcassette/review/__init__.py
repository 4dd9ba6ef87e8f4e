"""Reading, comparing and maintaining cassettes: what the command line does."""
