"""The checkpointer and the ledger, on SQLite or PostgreSQL."""
