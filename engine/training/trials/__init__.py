"""Short training runs that test whether a candidate remedy helps."""
