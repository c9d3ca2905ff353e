"""Messages, errors, limits, shapes and array parsing, which every other package uses."""
