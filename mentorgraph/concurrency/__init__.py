"""Threads and event loops: one copy of each rule for sync and async, and work that goes on in the background."""
