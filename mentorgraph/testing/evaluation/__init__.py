"""Judges what an app gets done on a model, over scenarios that say only how each turn should end."""
