"""One module for each command. It is named after the command, and has a function `command`."""
