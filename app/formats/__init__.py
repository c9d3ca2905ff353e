"""File readers and exporters. They import only the engine."""
