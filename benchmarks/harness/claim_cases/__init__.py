"""Model-written replies for the reply check. It was tuned on all of them but those in `held_out`."""
