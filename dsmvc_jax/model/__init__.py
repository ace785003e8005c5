"""The networks, and Eq 11 as named terms."""
