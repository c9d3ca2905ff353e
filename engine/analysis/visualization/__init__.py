"""The data for the diagrams of recurrence, convolution and pooling."""
