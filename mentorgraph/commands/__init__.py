"""The subcommands of `mentorgraph`. A module's `register` adds its parser, whose `run` gives the exit code."""
