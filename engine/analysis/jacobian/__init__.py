"""The Jacobians of a recurrent state between time steps."""
