"""Typed marks on messages, and turns."""
