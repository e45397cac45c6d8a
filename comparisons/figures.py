"""The command line that the reproductions of both papers share."""

import argparse
from pathlib import Path

import mtp2opt as mt


def parser(description: str, figures: dict) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("figure", type=int, choices=figures)
    parser.add_argument("--full", action="store_true", help="the paper's scale, not a quick look")
    parser.add_argument("--folder", type=Path, default="results", help="where the picture goes")
    parser.add_argument("--save", help="a file that keeps the rows, and resumes from them")
    parser.add_argument("--workers", type=int, default=1, help="local processes")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    return parser


def draw(paper: str, figures: dict, parser: argparse.ArgumentParser) -> None:
    options = vars(parser.parse_args())
    number, folder = options.pop("figure"), options.pop("folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        figure = figures[number](**{key: value for key, value in options.items() if value})
    except (mt.InputError, OSError) as error:
        parser.error(str(error))
    path = folder / f"{paper}-figure{number}.png"
    figure.savefig(path, dpi=110)
    print(f"\nWrote {path}")
