"""The PyTorch step behind FastAPI."""

import socket
from typing import Any

import uvicorn
from fastapi import FastAPI

from . import eager

app = FastAPI()


def run_step(request: dict[str, Any]) -> dict[str, Any]:
    return {address: array.tolist() for address, array in eager.run_step(request).items()}


# Without a response type, FastAPI traverses the response in Python and calls json.dumps. With one, pydantic writes it.
app.post("/plain", response_model=None)(run_step)
app.post("/typed")(run_step)


@app.get("/healthz")
def get_health() -> None:
    pass


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # as the `nablascope` command does
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
