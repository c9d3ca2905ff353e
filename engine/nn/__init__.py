"""Activation functions, initializers, losses and optimizers."""
