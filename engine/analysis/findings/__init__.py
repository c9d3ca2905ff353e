"""Detection of overflow, vanishing and exploding gradients, and units that cannot learn."""
