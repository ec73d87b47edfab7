"""Who may enter the graph, and how: from a chat, by itself, inside a parent graph, or on a server."""
