"""One module a command, each with a `command`. A module is imported only when called."""
