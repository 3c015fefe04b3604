"""Seeded damage to files. Each mutator takes a file's bytes and a `random.Random`, and returns other bytes."""

import copy
import re
import struct
from xml.etree import ElementTree

NUMBERS = (
    *("0", "-0", "1", "-1", "2", "0.5", "1e-3", "1e-9", "1e-20", "1e-170", "1e-320", "1e3", "1e9", "1e20", "1e30"),
    *("-1e30", "1e170", "1e308", "1e999", "nan", "inf", "-inf", "2147483648", "18446744073709551616", "9" * 5000),
)
WORDS = (
    *("", " ", "world", "main", "time", "true", "false", "auto", "a.b", "a/b", ".", "..", "/", "\\", "é", "٣", "²"),
    *("1,5", "1_0", "0x10", "1 m", "{0}", "%s", "\n", "x" * 5000, "q", "control", "energy", "file://", "package://"),
)
_INTEGERS = (0, 1, 2, 127, 128, 255, 256, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1, 2**64 - 1)
_FLOATS = (0.0, -1.0, 1e-40, 1e30, float("inf"), float("nan"))
_TOKENS = (
    *(b"\0", b"\xff\xfe", b"\xef\xbb\xbf", b"\x1a", b"\x80", b"\r", b"\n", b"\t", b" ", b'"', b"'", b"\\", b"#", b"-"),
    *(b",", b";", b"/", b"(", b"[", b"{", b"<", b">", b"&", b"&#0;", b"&#xD800;", b"<!--", b"<![CDATA[", b"<?"),
)
_ENCODINGS = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be", "cp1252", "shift_jis", "utf-7")
_NUMBER = re.compile(rb"-?\d+(\.\d+)?(e-?\d+)?")


def _several(edits, subject, rng):
    """Mostly one edit, since a reader stops at the first fault that it finds."""
    for _ in range(rng.choice((1, 1, 1, 2, 2, 3, 6))):
        rng.choice(edits)(subject, rng)


def mutate_bytes(data, rng):
    """For a file of any format."""
    changed = bytearray(data)
    _several((_flip_bit, _overwrite_number, _insert_token, _cut, _truncate, _repeat, _respell_number), changed, rng)
    return bytes(changed)


def _span(data, rng):
    start = rng.randint(0, len(data))
    return slice(start, start + rng.choice((1, 2, 4, 16, 64, 512)))


def _flip_bit(data, rng):
    if data:
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)


def _overwrite_number(data, rng):
    """As in a binary header or array."""
    whole = rng.choice(_INTEGERS).to_bytes(8, "little")[: rng.choice((1, 2, 4, 8))]
    packed = rng.choice((whole, struct.pack(rng.choice(("<f", "<d")), rng.choice(_FLOATS))))
    start = rng.randint(0, len(data))
    start -= start % rng.choice((1, len(packed)))
    data[start : start + len(packed)] = packed


def _insert_token(data, rng):
    start = rng.randint(0, len(data))
    data[start:start] = rng.choice(_TOKENS) * rng.choice((1, 1, 1, 2, 50_000))


def _cut(data, rng):
    del data[_span(data, rng)]


def _truncate(data, rng):
    del data[rng.randint(0, len(data)) :]


def _repeat(data, rng):
    start = rng.randint(0, len(data))
    data[start:start] = data[_span(data, rng)] * rng.choice((1, 1, 2, 300))


def _respell_number(data, rng):
    if found := list(_NUMBER.finditer(bytes(data))):
        data[slice(*rng.choice(found).span())] = rng.choice(NUMBERS).encode()


def mutate_encoding(data, rng):
    text = data.decode(errors="replace").replace("\n", rng.choice(("\n", "\r\n", "\r")))
    encoded = text.encode(rng.choice(_ENCODINGS), errors="replace")
    return mutate_bytes(encoded, rng) if rng.random() < 0.5 else encoded


def mutate_lines(data, rng):
    """For text with a record in each line, such as a table or a mesh. Cells alternate with their separators."""
    lines = [re.split(r"([,;\t ])", line) for line in data.decode(errors="replace").split("\n")]
    _several((_set_cell, _set_cell, _copy_cell, _set_column, _drop_column, _drop_lines, _copy_line), lines, rng)
    return "\n".join(map("".join, lines)).encode()


def _any_cell(lines, rng):
    line = rng.choice(lines)
    return line, rng.randrange(0, len(line), 2)


def _set_cell(lines, rng):
    line, index = _any_cell(lines, rng)
    line[index] = rng.choice(rng.choice((NUMBERS, NUMBERS, WORDS)))


def _copy_cell(lines, rng):
    (line, index), (other, source) = _any_cell(lines, rng), _any_cell(lines, rng)
    line[index] = other[source]


def _set_column(lines, rng):
    index, value = _any_cell(lines, rng)[1], rng.choice(("", rng.choice(NUMBERS)))
    for line in lines[rng.randrange(len(lines)) :]:
        if index < len(line):
            line[index] = value


def _drop_column(lines, rng):
    index = _any_cell(lines, rng)[1]
    for line in lines:
        if len(line) > max(index, 1):
            del line[max(index - 1, 0) : max(index + 1, 2)]


def _drop_lines(lines, rng):
    start = rng.randrange(len(lines))
    lines[start : start + rng.choice((1, 1, 2, 5))] = [[""]]


def _copy_line(lines, rng):
    start = rng.randrange(len(lines))
    lines[start:start] = [list(rng.choice(lines)) for _ in range(rng.choice((1, 1, 3, 300)))]


class XmlMutator:
    """Its results are well-formed, so they reach the reader behind the parser.

    `forms` gives the attributes and children that each tag may have, and `keywords` the values that an attribute may
    take, all as words separated by spaces.
    """

    def __init__(self, forms, keywords):
        self._forms, self._keywords = forms, keywords

    def __call__(self, data, rng):
        root = ElementTree.fromstring(data)
        of_attributes = (self._change_attribute,) * 5 + (self._add_attribute,) * 3 + (self._drop_attribute,)
        of_elements = (self._add_element, self._drop_element, self._move, self._nest)
        _several((*of_attributes, self._rescale, self._rescale, *of_elements), root, rng)
        return ElementTree.tostring(root, "unicode").encode()

    def _value(self, root, name, old, rng):
        everywhere = [pair for element in root.iter() for pair in element.attrib.items()]
        alike = [value for key, value in everywhere if key == name] + self._keywords.get(name, "").split()
        names = [value for key, value in everywhere if key in ("name", "class")]
        words = (old or rng.choice(alike or ["0"])).split() or ["0"]
        is_numeric, roll = _NUMBER.fullmatch(words[0].encode()), rng.random()
        if is_numeric and roll < 0.75:
            count = len(words) if old or alike else rng.choice((1, 1, 2, 3, 3, 4, 6))
            if not old or roll < 0.2:
                return " ".join([rng.choice(NUMBERS)] * count)
            words[rng.randrange(count)] = rng.choice(NUMBERS)
            return " ".join(words)
        return rng.choice(rng.choice((alike, alike, alike, names, names, WORDS)) or WORDS)

    def _known(self, element, which):
        """Which is 0 for attributes, and 1 for children."""
        forms = [form for key, form in self._forms.items() if key.split("/")[-1] == element.tag]
        return [word for form in forms for word in form[which].split()]

    def _change_attribute(self, root, rng):
        if pairs := [(element, name) for element in root.iter() for name in element.attrib]:
            element, name = rng.choice(pairs)
            element.set(name, self._value(root, name, element.get(name), rng))

    def _rescale(self, root, rng):
        """Some kinds of attribute, wherever they are, as if in the wrong unit."""
        names = sorted({name for element in root.iter() for name in element.attrib})
        for name in rng.sample(names, min(len(names), rng.choice((1, 3, 8)))):
            factor = rng.choice((0, -1, 1e3, 1e-3, 1e9, 1e-9, 1e25, 1e-25, 1e-100, 1e-300))
            for element in root.iter():
                words = element.get(name, "").split()
                if words and all(_NUMBER.fullmatch(word.encode()) for word in words):
                    element.set(name, " ".join(f"{float(word) * factor:g}" for word in words))

    def _add_attribute(self, root, rng, element=None):
        element = rng.choice(list(root.iter())) if element is None else element
        name = rng.choice([name for name in self._known(element, 0) if ":" not in name] or ["name"])
        element.set(name, self._value(root, name, None, rng))

    def _drop_attribute(self, root, rng):
        element = rng.choice(list(root.iter()))
        if element.attrib:
            del element.attrib[rng.choice(list(element.attrib))]

    def _add_element(self, root, rng):
        parent = rng.choice(list(root.iter()))
        tags = [tag for tag in self._known(parent, 1) if ":" not in tag]
        child = ElementTree.SubElement(parent, rng.choice(tags or ["include"]))
        for _ in range(rng.randrange(4)):
            self._add_attribute(root, rng, child)

    def _any_child(self, root, rng):
        return rng.choice([(parent, child) for parent in root.iter() for child in parent] or [(root, None)])

    def _drop_element(self, root, rng):
        parent, child = self._any_child(root, rng)
        if child is not None:
            parent.remove(child)

    def _move(self, root, rng):
        """Or copy, without the names that would clash."""
        parent, child = self._any_child(root, rng)
        if child is None:
            return
        if rng.random() < 0.5:
            parent.remove(child)
        else:
            child = _nameless(child)
        homes = [element for element in root.iter() if child.tag in self._known(element, 1)]
        rng.choice(homes if homes and rng.random() < 0.9 else list(root.iter())).append(child)

    def _nest(self, root, rng):
        """Copies of an element, each inside the last or beside it."""
        parent, child = self._any_child(root, rng)
        if child is None or len(list(child.iter())) > 10:
            return
        pattern, is_deep = _nameless(child), rng.random() < 0.5
        for _ in range(rng.choice((2, 5, 20))):
            parent.append(twin := copy.deepcopy(pattern))
            parent = twin if is_deep else parent


def _nameless(element):
    twin = copy.deepcopy(element)
    for inner in twin.iter():
        inner.attrib.pop("name", None)
    return twin
