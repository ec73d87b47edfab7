"""Every rule about a call, from its proposal to its outcome. It is the only code that changes a live record.

It calls no model and reads no transcript: that a call needs a review or a person is just its status.
"""
