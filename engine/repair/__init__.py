"""Repairs a request whose layers, data and loss are incompatible after an edit."""
