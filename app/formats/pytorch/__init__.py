"""Export of PyTorch scripts and import of state_dicts. Nothing here imports torch."""
