"""Convolution and pooling layers, and the sliding window that they share."""
