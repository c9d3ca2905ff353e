"""Built-in datasets: seeded, offline data that a request can name in place of `input` and `target`."""
