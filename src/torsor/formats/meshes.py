"""Triangle meshes from STL, OBJ and MSH files."""

from __future__ import annotations

import io
import re
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from torsor._extras import import_extra
from torsor._files import PathLike
from torsor.errors import TorsorError
from torsor.formats import files, limits, paths
from torsor.formats.triangles import Triangles
from torsor.scene import checks
from torsor.scene.checks import Array
from torsor.scene.shapes import Convex

SUFFIXES = (".stl", ".obj", ".msh")

_LARGEST_COORDINATE = 1e15
_STL_HEADER, _STL_RECORD = 84, 50  # bytes
_STL_VERTEX = re.compile(r"(?<!\S)vertex\s+[-+.\d][^\s#]*\s+[^\s#]+\s+[^\s#]+")
_OBJ_RECORD = re.compile(r"\n[ \t]*([vf])[ \t]([^#\n]*)")
_OBJ_FACE = re.compile(r"\n[ \t]*f[ \t]([^#\n]*)")


class Mesh(Convex):
    """The mesh of an STL or OBJ file. It collides as its convex hull, and is drawn and weighed as it is.

    A mesh that is not closed is weighed as its hull. `scale` is one factor, or one for each axis: 0.001 suits a file in
    millimetres. The other arguments are those of every shape.
    """

    def __init__(self, path: PathLike, scale: Any = 1.0, **options: Any) -> None:
        factors = checks.array("A mesh's scale", scale)
        if factors.shape not in ((), (3,)) or not factors.all():
            raise TorsorError(f"A mesh's scale is one number or three, none of them 0, not {scale!r}.")
        try:
            file = Path(path)
        except TypeError:
            raise TorsorError(f"ts.Mesh takes the path of an STL or OBJ file, not {path!r}.") from None
        super().__init__(*read_mesh(paths.as_typed(file)).scaled(factors * np.ones(3)), **options)


def read_mesh(path: Path) -> Triangles:
    name, suffix = files.title(path, "mesh"), path.suffix.lower()
    if suffix not in SUFFIXES:
        raise TorsorError(f"{name} is neither STL nor OBJ. Convert it to one of them.")
    data = files.read_bytes(path, "mesh", limits.MESH_SIZE)
    if suffix == ".msh":
        return _read_msh(data, name)
    plain = _plain_stl(data, name) if suffix == ".stl" else _plain_obj(data, name)
    trimesh = import_extra("trimesh", "mesh", "Reading a mesh file")
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            mesh = trimesh.load_mesh(io.BytesIO(plain), file_type=suffix[1:], process=False)
            corners = np.asarray(mesh.vertices, float)[mesh.faces].reshape(len(mesh.faces), 3, 3)
    except Exception as error:  # trimesh lets through whatever a damaged file causes
        raise _damaged(name, f"{type(error).__name__}: {error}") from None
    return Triangles.welded(_finite(corners, name))


def _damaged(name: str, cause: str) -> TorsorError:
    return TorsorError(f"{name} is damaged ({cause}). Export it again.")


def _finite(points: Array, name: str) -> Array:
    if not points.size or not (np.abs(points) < _LARGEST_COORDINATE).all():
        raise TorsorError(f"{name} holds no triangles, or numbers that are not finite. Export it again.")
    return points


def _as_ascii(lines: list[str]) -> bytes:
    """Spaces separate the numbers, so a comma can only be the decimal mark of an exporter's locale."""
    return "\n".join(lines).replace(",", ".").encode("ascii", errors="replace")


def _plain_stl(data: bytes, name: str) -> bytes:
    """Binary without padding, or text with only its vertices: trimesh takes names and comments for data."""
    count = int.from_bytes(data[80:_STL_HEADER], "little")
    size = _STL_HEADER + _STL_RECORD * count
    if count and 0 <= len(data) - size < _STL_RECORD:
        limits.TRIANGLES.require(count, name)
        return data[:size]
    if "\0" in files.decode(data[:4096], name):
        raise _damaged(name, f"its header counts {count:,} triangles, which take {size:,} bytes, not {len(data):,}")
    text = files.decode(data, name).lower()
    limits.TRIANGLES.require(text.count("endfacet"), name)
    text = re.sub(r"#.*", "", text)
    if text.rfind("endsolid") <= text.rfind("endfacet"):
        raise _damaged(name, "it does not end with `endsolid`")
    vertices = _STL_VERTEX.findall(text)
    if len(vertices) != 3 * text.count("endfacet"):
        raise _damaged(name, "a facet does not have three vertices")
    return _as_ascii(["solid", *vertices, "endsolid"])


def _plain_obj(data: bytes, name: str) -> bytes:
    """Only vertices and faces. trimesh skips lines with indents or tabs, and misplaces vertices counted backward."""
    text = "\n" + files.decode(data, name).replace("\\\n", " ")
    limits.TRIANGLES.require(text.count("\nf "), name)  # at a glance, and then exactly
    limits.TRIANGLES.require(sum(max(len(face.split()) - 2, 0) for face in _OBJ_FACE.findall(text)), name)
    vertices: list[str] = []
    faces: list[str] = []
    for record in _OBJ_RECORD.finditer(text):
        words = record[2].split()
        if record[1] == "v":
            vertices.append("v " + " ".join(words[:3]))  # a weight or a colour may follow
            continue
        corners = [_obj_index(word, len(vertices)) for word in words]
        if min(corners, default=0) < 1:
            line = text.count("\n", 0, record.start()) + 1
            raise _damaged(name, f"the face in line {line} names no vertex")
        faces.append("f " + " ".join(map(str, corners)))
    return _as_ascii(vertices + faces)


def _obj_index(corner: str, vertices_so_far: int) -> int:
    """From 1, or 0 if it is not an index."""
    try:
        index = int(corner.partition("/")[0])
    except ValueError:
        return 0
    return index if index >= 0 else vertices_so_far + 1 + index


def _read_msh(data: bytes, name: str) -> Triangles:
    """MuJoCo's own format: four counts, then the vertices, normals, texture coordinates and faces."""
    points, normals, coordinates, triangles = struct.unpack("<4I", data[:16].ljust(16))
    start = 16 + 12 * (points + normals) + 8 * coordinates
    if points < 4 or len(data) != start + 12 * triangles:
        raise _damaged(name, "the counts in its header do not fit its length")
    limits.TRIANGLES.require(triangles, name)
    vertices, faces = np.frombuffer(data, "<f4", 3 * points, 16), np.frombuffer(data[start:], "<u4")
    if (faces >= points).any():
        raise _damaged(name, "a face names no vertex")
    return Triangles(_finite(vertices, name).astype(float).reshape(-1, 3), faces.astype(int).reshape(-1, 3))
