"""The XML files of a model. All are read and counted before any is parsed, so that a refusal comes at once."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from torsor.errors import TorsorError
from torsor.formats import files, limits, paths
from torsor.formats.element import Element
from torsor.formats.parsing import Document, parse

_DECLARED_ENCODING = re.compile(rb"""<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]+)["']""")
# MuJoCo and ROS accept "--" in a comment and a declaration that is not at the very start, so real files have both.
_SKIPPED = re.compile(r"<!--(?:[^-]++|-(?!->))*+(?:-->)?|<!\[CDATA\[.*?(?:]]>|\Z)|<\?.*?(?:\?>|\Z)", re.DOTALL)
# Without those, only tags have a "<".
_FIRST_TAG = re.compile(r"<([^!\s/>]+)")
_BODY = re.compile(r"<(?:body|link)[\s/>]")
_INCLUDE = re.compile(r"""(<include(?=[\s/>])(?:[^<>/"']++|"[^"<]*+"|'[^'<]*+')*+)/?>""")


def read_document(path: Path) -> Document:
    """With all that it includes, if it is MJCF."""
    reader = _Reader(path.parent)
    document = reader.read(path)
    if root_tag(document) == "mujoco":
        reader.read_includes(document, (path.resolve(),))
    return document


def root_tag(document: Document) -> str | None:
    first = _FIRST_TAG.search(document.text)
    return first[1] if first else None


class _Reader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bytes = self._elements = self._bodies = self._includes = 0

    def read(self, path: Path) -> Document:
        data, name = files.read_bytes(path, "model", limits.MODEL_SIZE, self._bytes), files.title(path, "model")
        declared = _DECLARED_ENCODING.search(data[:1024])
        text = files.decode(data, name, declared[1].decode() if declared else None)
        text = _SKIPPED.sub(lambda found: "\n" * found[0].count("\n"), text)
        subject = f"With {str(path)!r}, the model" if self._bytes else name
        self._elements = limits.ELEMENTS.require(self._elements + text.count("<") - text.count("</"), subject)
        self._bodies = limits.BODIES.require(self._bodies + len(_BODY.findall(text)), subject)
        self._bytes += len(data)
        return Document(path, text)

    def read_includes(self, document: Document, chain: tuple[Path, ...]) -> None:
        """`chain` holds the files that lead to the document, and its own."""
        for include in _includes(document):
            with include.blamed():
                self._includes = limits.INCLUDES.require(self._includes + 1, "The model")
                path = self._locate(include)
                real = path.resolve()
                if real in chain:
                    raise TorsorError(f"{path.name!r} includes itself, directly or through others. Break the cycle.")
                limits.INCLUDE_DEPTH.require(len(chain), "The model")
                document.included.append(self.read(path))
            self.read_includes(document.included[-1], (*chain, real))

    def _locate(self, include: Element) -> Path:
        written = include.text("file")
        path = paths.portable(written)
        found = paths.find([self._folder / path, include.path.parent / path, *paths.in_packages(written, self._folder)])
        if found is None:
            raise TorsorError(f"The included file {str(self._folder / path)!r} does not exist. Check the path.")
        return found


def _includes(document: Document) -> Iterator[Element]:
    line, counted = 1, 0
    for tag in _INCLUDE.finditer(document.text):
        line, counted = line + document.text.count("\n", counted, tag.start()), tag.start()
        yield parse(Document(document.path, tag[1] + "/>", line))
