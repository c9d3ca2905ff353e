"""Runs the benchmarks that are named, or all of them, and prints their tables as Markdown."""

import argparse
import importlib
import pkgutil
from pathlib import Path

from nablascope.app.startup import tune_allocator


def main() -> None:
    # Packages, such as `support`, hold what the benchmarks share.
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    available_names = [module.name for module in modules if not module.ispkg and not module.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="name", help=f"any of: {', '.join(available_names)}")
    names = parser.parse_args().names or available_names
    if unknown := [name for name in names if name not in available_names]:
        parser.error(f"there is no benchmark {unknown[0]}. There are: {', '.join(available_names)}")
    tune_allocator()
    for name in names:
        for table in importlib.import_module(f"{__package__}.{name}").run():
            print(table, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
