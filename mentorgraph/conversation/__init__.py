"""The work behind a `Chat`: reading what it is given, running the graph, and reading a thread back."""
