"""`llmcassette trend`: reads the JUnit files of many runs, and flags what has got worse."""
