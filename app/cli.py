"""The `nablascope` command: serve the page, or run one step and print the response."""

import argparse
import errno
import io
import json
import locale
import os
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Sequence
from importlib.metadata import version
from multiprocessing.util import get_temp_dir
from pathlib import Path
from typing import Any

import uvicorn
from pydantic import ValidationError
from uvicorn.supervisors import Multiprocess

from ..engine import ErrorCode, ExecutionContext, RefusalError
from ..engine.common.messages import LocalizedMessage, create_message
from .language import Language, load_catalog
from .server.serialization import serialize_json
from .server.settings import Settings
from .startup import freeze_allocations, prepare_process_context, tune_allocator

SHUTDOWN_TIMEOUT_SECONDS = 3
"""How long requests may continue after SIGTERM."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command with `arguments`, by default those of the process. An error exits with status 1."""
    for stream in (sys.stdout, sys.stderr):
        # A legacy code page such as cp1252 cannot encode every file name or message. JSON is written as UTF-8.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    options = _create_parser().parse_args(arguments)
    try:
        settings = _load_settings()
        if options.command == "step":
            print_step(options.file, options.include, ExecutionContext(settings.limits))
        else:
            run_server(options.host, options.port, options.workers, options.browser)
    except RefusalError as error:
        path = "/".join(map(str, error.path))
        sys.exit(": ".join(filter(None, ("nablascope", path, _translate_message(error.message)))))


def run_server(host: str, port: int, process_count: int, opens_browser: bool) -> None:
    """Serve on `host` and `port` with `process_count` server processes, until SIGINT or SIGTERM."""
    os.environ["PYTHONSAFEPATH"] = "1"  # workers must not import modules from the current directory
    tune_allocator()
    # Listen first, so that the browser can start and connect while the application loads.
    with _create_listener(host, port) as listener:
        url = _format_url(listener)
        for signal_number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again after its shutdown
            signal.signal(signal_number, lambda *_: sys.exit())
        print(
            _translate_message(create_message("Nablascope is running at {url} (Ctrl+C stops it)", url=url)), flush=True
        )
        if opens_browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        config = uvicorn.Config(
            "nablascope.app.main:app",
            workers=process_count,
            ws="none",
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        if process_count == 1:
            prepare_process_context()  # the workers' imports then overlap those of this process
            with freeze_allocations():
                config.load()
            uvicorn.Server(config).run([listener])
        else:
            get_temp_dir()  # for the fork servers' sockets; the server processes exit without removing their own
            Multiprocess(config, [listener]).run()


def print_step(file: str, include: str | None, context: ExecutionContext) -> None:
    """Print the response of `/api/step` for the request in `file`, which is - for standard input."""
    from .service.operations import OPERATIONS  # deferred, so that the server can start its workers sooner

    try:
        # Unlike orjson, json.loads accepts a byte-order mark and UTF-16, which Windows PowerShell writes.
        body = json.loads(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
    except json.JSONDecodeError as error:
        message = create_message(
            "{file} is not valid JSON at line {line}: {reason}.", file=file, line=error.lineno, reason=error.msg
        )
        raise RefusalError(message, (), ErrorCode.INVALID_FILE) from None
    except (OSError, ValueError, RecursionError) as error:  # also invalid UTF-8, a huge integer, or deep nesting
        message = create_message("Cannot read {file}: {reason}.", file=file, reason=getattr(error, "strerror", error))
        raise RefusalError(message, (), ErrorCode.INVALID_FILE) from None
    if isinstance(body, dict) and "format" in body:  # saved by the page
        if body["format"] != 1:
            message = create_message("This file was saved by another version of Nablascope.")
            raise RefusalError(message, ("format",), ErrorCode.UNSUPPORTED)
        body = body.get("step")
    operation = OPERATIONS["step"]
    report = operation.function(operation.parse_request(body, {"include": include}), context)
    sys.stdout.buffer.write(serialize_json(report, _detect_language()) + b"\n")


def _load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        detail = error.errors()[0]
        name = "_".join(map(str, ("nablascope", *detail["loc"]))).upper()
        message = create_message("Invalid environment variable {name}: {reason}.", name=name, reason=detail["msg"])
        raise RefusalError(message, (), ErrorCode.INVALID_VALUE) from None


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 before IPv6
        listener = socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = create_message(
                "Port {port} is in use. Stop the process that uses it, or choose another with --port.", port=port
            )
        else:
            reason = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
            message = create_message(
                "Cannot listen on {host}, port {port}: {reason}.", host=host, port=port, reason=reason
            )
        raise RefusalError(message, (), ErrorCode.INVALID_VALUE) from None
    # Connections inherit TCP_NODELAY. Without it, a small response can wait 40 ms behind its own headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _format_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _create_parser() -> argparse.ArgumentParser:
    def add_argument(parser: argparse.ArgumentParser, name: str, message: LocalizedMessage, **options: Any) -> None:
        parser.add_argument(name, help=_translate_message(message), **options)

    description = create_message(
        "See every activation, delta and gradient of one training step. With no command, starts the server."
    )
    parser = argparse.ArgumentParser(prog="nablascope", description=_translate_message(description))
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('nablascope')}")
    host_help = create_message("the address to listen on (127.0.0.1); 0.0.0.0 accepts remote connections")
    add_argument(parser, "--host", host_help, default="127.0.0.1")
    add_argument(
        parser, "--port", create_message("the port (8000); 0 selects a free port"), type=_parse_port, default=8000
    )
    workers_help = create_message("the number of server processes (1), each with its own worker pools")
    add_argument(parser, "--workers", workers_help, type=_parse_worker_count, default=1)
    add_argument(parser, "--no-browser", create_message("do not open a browser"), dest="browser", action="store_false")
    step_help = create_message("run one step and print the response as JSON")
    step_parser = parser.add_subparsers(dest="command").add_parser("step", help=_translate_message(step_help))
    add_argument(step_parser, "file", create_message("a request, a file saved by the page, or - for standard input"))
    add_argument(step_parser, "--include", create_message("print only the tensors that match, as in lstm1.*,out.W"))
    return parser


def _parse_port(text: str) -> int:
    return _parse_integer(text, 0, 65535)


def _parse_worker_count(text: str) -> int:
    return _parse_integer(text, 1, 256)


def _parse_integer(text: str, minimum: int, maximum: int) -> int:
    if not (text.isdecimal() and minimum <= int(text) <= maximum):
        message = create_message("expected an integer from {minimum} to {maximum}", minimum=minimum, maximum=maximum)
        raise argparse.ArgumentTypeError(_translate_message(message))
    return int(text)


def _detect_language() -> Language:
    return "zh" if (locale.getlocale()[0] or "").startswith(("zh", "Chinese")) else "en"


def _translate_message(message: LocalizedMessage) -> str:
    return message.render(load_catalog(_detect_language()))
