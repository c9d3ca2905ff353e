"""Training runs and remedy trials. This package imports `analysis`, never the reverse."""
