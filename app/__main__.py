"""The entry point of the `nablascope` command."""

from .startup import freeze_allocations


def main() -> None:
    """Import the command line with garbage collection suspended, and run it."""
    with freeze_allocations():
        from . import cli
    cli.main()


if __name__ == "__main__":
    main()
