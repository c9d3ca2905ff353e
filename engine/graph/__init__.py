"""The plan of a network, the tape of one pass, and the order of computation."""
