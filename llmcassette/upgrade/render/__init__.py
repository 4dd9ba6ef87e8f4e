"""An upgrade's report, in the formats of `diff`."""
