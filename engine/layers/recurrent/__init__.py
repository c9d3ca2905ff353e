"""Recurrent layers, and the loop over time steps that they share."""
