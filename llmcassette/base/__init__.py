"""Types, options and errors that every other layer shares."""
