"""Parsers from pasted text and files to float64 arrays. `dispatch.parse_arrays` is the entry point."""
