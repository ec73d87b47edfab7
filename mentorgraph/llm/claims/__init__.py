"""Finds the sentences of a reply that claim a change which no call made. It reads English, and calls no model.

1. `sentences` cuts the reply up.
2. `reading` finds the claims in a sentence, with `clauses` and `forms`.
3. `judge` weighs each claim against the `evidence`: the thread's `writes` and `reads`, and the user's `request`.

`words` and `verbs` hold what all of them know of English. `benchmarks/claims.py` measures any change.
"""
