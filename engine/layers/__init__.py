"""The layer types, each with its forward pass, backward pass and rules."""
