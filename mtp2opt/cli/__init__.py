"""The command line: one module a command. Commands import the numerics only when they run."""
