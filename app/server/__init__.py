"""The HTTP server. Its process only does I/O: operations run in worker processes (see `scheduler`)."""
