"""Gradient norms by layer, by time step and by loss step."""
