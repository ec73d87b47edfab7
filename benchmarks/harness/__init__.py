"""The parts that the comparisons with other frameworks share."""
