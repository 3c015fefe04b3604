"""Finding the files that a model names, though it was written on another system."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

_FILE = re.compile(r"file:(//(localhost(?=/))?)?(/(?=[a-z]:))?", re.IGNORECASE)  # a drive follows a slash of its own
_PACKAGE = re.compile(r"(package|model)://|(file://)?\$\(find +([\w.-]+)\)", re.IGNORECASE)


def portable(written: str) -> Path:
    """From a path with either kind of slash, or a URL. That of a package starts with the package's name."""
    text = written.strip().replace("\\", "/")
    if package := _PACKAGE.match(text):
        return Path((package[3] or "") + text[package.end() :])
    return Path(text[url.end() :] if (url := _FILE.match(text)) else text)


def is_in_package(written: str) -> bool:
    return _PACKAGE.match(written.strip().replace("\\", "/")) is not None


def around(folder: Path) -> list[Path]:
    """The folder, and all above it."""
    folder = Path(os.path.abspath(folder))
    return [folder, *folder.parents]


def in_packages(written: str, folder: Path) -> Iterator[Path]:
    """A package is looked for around the model's folder, then where ROS says, and last as a folder of any name."""
    if not is_in_package(written):
        return
    path = portable(written)
    yield from (near / path for near in around(folder))
    for variable, inside in (("ROS_PACKAGE_PATH", ""), ("AMENT_PREFIX_PATH", "share")):
        for entry in filter(None, os.environ.get(variable, "").split(os.pathsep)):
            yield Path(entry, inside, path)
            yield Path(entry).parent / path  # the entry is the package itself
    yield from (near.joinpath(*path.parts[1:]) for near in around(folder))


def find(candidates: Iterable[Path]) -> Path | None:
    """The first that exists as it is spelt, or else the first that does with other capitals, accents or escapes."""
    paths = list(candidates)
    exact = next(filter(os.path.isfile, paths), None)
    respelt = (_respell(path, lambda name: _composed(unquote(name)).casefold()) for path in paths)
    found = exact or next(filter(os.path.isfile, respelt), None)
    return found or next(filter(os.path.exists, paths), None)  # a folder or a pipe, to be refused as such


def as_typed(path: Path) -> Path:
    """The file that a user means. A keyboard gives "é" as one character, and macOS has saved it as two."""
    return path if os.path.exists(path) else _respell(path, _composed)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _respell(path: Path, fold: Callable[[str], str]) -> Path:
    matched = Path()
    for part in path.parts:
        if not os.path.exists(matched / part):
            wanted = fold(part)
            try:
                part = min(name for name in os.listdir(matched) if fold(name) == wanted)
            except (OSError, ValueError):
                return path
        matched /= part
    return matched
