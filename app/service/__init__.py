"""Every operation as a typed function from a request model and an `ExecutionContext` to a response.

The HTTP server and the command line are thin callers of `OPERATIONS`. Nothing here imports a web framework.
"""
