"""May this call run? If so, run it once. The gate calls no model, and gives "needs a person" back as a value."""
