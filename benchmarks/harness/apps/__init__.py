"""The apps under test, as plain functions. Each module has `build()`, which gives a fresh `App`."""
