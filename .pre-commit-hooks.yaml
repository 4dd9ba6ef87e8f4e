- id: llmcassette-check
  name: llmcassette check
  description: Find damaged cassettes, secrets, model aliases and pending recordings.
  entry: llmcassette check
  language: python
  # It finds the cassettes itself: .new files are not staged, and most YAML is no cassette.
  pass_filenames: false
  always_run: true
