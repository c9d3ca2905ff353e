"""The request schema, its validation, and the parsing of inputs and targets."""
