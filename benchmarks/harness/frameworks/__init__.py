"""One module for each framework. Each has a `Runner` that builds an `App` in the way that its docs advise."""
