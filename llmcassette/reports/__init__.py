"""A review or a cassette in each output format. Whatever a model or a user wrote stays text in all of them."""
