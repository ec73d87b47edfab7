"""What exists: decorated classes and definition files become one validated, immutable catalog."""
