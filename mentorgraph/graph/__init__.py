"""The graph: its state, nodes, routing and prompts, and the guard at its door."""
