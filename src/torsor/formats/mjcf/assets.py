"""Meshes and materials. A mesh is read only when a geom needs it."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np

from torsor.formats import paths
from torsor.formats.element import Element
from torsor.formats.meshes import read_mesh
from torsor.formats.mjcf.settings import Settings
from torsor.formats.names import by_name
from torsor.formats.poses import Pose
from torsor.formats.triangles import Triangles
from torsor.scene.checks import Array

_PLAIN_GREY = (0.5, 0.5, 0.5, 1.0)


class Assets:
    def __init__(self, root: Element, settings: Settings) -> None:
        self._settings, self._folder = settings, root.path.parent
        for mesh in root.all("asset", "mesh"):
            mesh.attributes.setdefault("name", paths.portable(mesh.text("file", "")).stem)
        self._meshes = by_name(map(settings.resolve, root.all("asset", "mesh")))
        self._materials = {each.text("name", ""): settings.resolve(each) for each in root.all("asset", "material")}
        self._triangles: dict[Element, Triangles] = {}
        self._read = functools.cache(read_mesh)  # assets may share a file

    def color(self, geom: Element) -> Array | None:
        """A geom's own colour outranks its material's, unless it is MuJoCo's default."""
        rgba, material = geom.leading("rgba", _PLAIN_GREY), self._materials.get(geom.text("material", ""))
        if tuple(rgba) == _PLAIN_GREY:
            if material is not None and "rgba" in material:
                rgba = material.leading("rgba", (1, 1, 1, 1))
            elif "rgba" not in geom:
                return None
        return np.clip(rgba, 0, 1)

    def inertia_rule(self, geom: Element) -> str:
        default = "exact" if self._settings.compiler.switch("exactmeshinertia", False) else "legacy"
        mesh = geom.lookup("mesh", "mesh", self._meshes)
        return mesh.choice("inertia", ("convex", "exact", "legacy", "shell"), default)

    def triangles(self, geom: Element) -> Triangles:
        mesh = geom.lookup("mesh", "mesh", self._meshes)
        if mesh not in self._triangles:
            with mesh.blamed():
                vertices, faces = self._read(self._locate(mesh)) if "file" in mesh else _inline(mesh)
            reference = Pose(mesh.vector("refpos", (0, 0, 0)), mesh.direction("refquat", (1, 0, 0, 0)))
            placed = Triangles(reference.inverse().place(vertices), faces)
            self._triangles[mesh] = placed.scaled(mesh.vector("scale", (1, 1, 1)))
        return self._triangles[mesh]

    def _locate(self, mesh: Element) -> Path:
        compiler, written = self._settings.compiler, mesh.text("file")
        path = paths.portable(written)
        path = Path(path.name) if compiler.switch("strippath", False) else path
        folder = compiler.text("meshdir", compiler.text("assetdir", ""))
        inside = paths.portable(folder) / path
        candidates = [self._folder / inside, mesh.path.parent / path, mesh.path.parent / inside]
        for url in (written, f"{folder}/{path}"):
            candidates += paths.in_packages(url, self._folder)
        return paths.find(candidates) or candidates[0]


def _inline(mesh: Element) -> Triangles:
    if "vertex" not in mesh:
        raise mesh.error(f"{mesh} is built in, made by a plugin or empty, which is not supported. Give it a `file`.")
    vertices, faces = mesh.numbers("vertex"), mesh.numbers("face")
    if vertices.size % 3 or vertices.size < 12:
        raise mesh.error(f"`vertex` of {mesh} has {vertices.size} numbers. Give three for each of four or more points.")
    vertices = vertices.reshape(-1, 3)
    if faces.size % 3 or not np.isin(faces, np.arange(len(vertices))).all():
        raise mesh.error(f"`face` of {mesh} does not list triangles. Give three vertices for each, counted from 0.")
    return Triangles(vertices, faces.astype(int).reshape(-1, 3))
