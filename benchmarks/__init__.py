"""Benchmarks, one module each. A module's docstring says what it measures, and its `run()` yields `Table`s."""
