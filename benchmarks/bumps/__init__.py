"""Small suites for four frameworks. Each runs unchanged under last year's release and today's."""
