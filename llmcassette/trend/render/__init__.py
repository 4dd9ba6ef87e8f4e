"""A trend's report, in the formats of `diff`."""
