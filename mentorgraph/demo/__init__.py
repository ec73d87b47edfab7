"""The Cases app: a small support desk on which to try the library."""
