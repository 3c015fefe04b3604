"""From the text of XML files to one tree of elements."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from torsor.errors import TorsorError
from torsor.formats import limits
from torsor.formats.element import Element, PlacedError


@dataclass(frozen=True, eq=False)
class Document:
    path: Path
    text: str
    first_line: int = 1
    included: list[Document] = field(default_factory=list)  # one for each <include>, or none if they are not followed


def parse(document: Document, depth: int = 0) -> Element:
    """An <include> gives way to what the root of its document holds. `depth` counts the elements around this root."""
    parser, included = expat.ParserCreate("utf-8"), iter(document.included)
    path, lines_before = document.path, document.first_line - 1
    open_elements = [Element("", {}, path, 0)]

    def error(message: str) -> TorsorError:
        return PlacedError(f"{path}, line {lines_before + parser.CurrentLineNumber}: {message}")

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = Element(tag, attributes, path, lines_before + parser.CurrentLineNumber)
        level = depth + len(open_elements)
        if level > limits.NESTING.most:
            with element.blamed():
                limits.NESTING.require(level, "The model")
        inner = next(included, None) if tag == "include" else None
        open_elements[-1].children += parse(inner, level - 2).children if inner and open_elements[1:] else [element]
        open_elements.append(element)

    def refuse_definitions(name: str, system: str | None, public: str | None, has_definitions: bool) -> None:
        if has_definitions or system:
            raise error("XML entities, in a DOCTYPE or in another file, are refused. Write their text in their place.")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: open_elements.pop()
    parser.StartDoctypeDeclHandler = refuse_definitions
    try:
        parser.Parse(document.text.encode(errors="replace"), True)
    except expat.ExpatError as fault:
        inside = f" inside the {open_elements[-1]} of line {open_elements[-1].line}" if open_elements[1:] else ""
        raise error(f"This is not valid XML: {expat.ErrorString(fault.code)}{inside}. Mend it.") from None
    return open_elements[0].children[0]
