"""May this call run? If so, run it once. It calls no model: needing a review or a person is a status."""
