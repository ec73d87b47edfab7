"""HTML for notebooks, built from plain values. Each object composes its own display from these."""
