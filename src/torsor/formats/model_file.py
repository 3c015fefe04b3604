"""Telling the formats apart."""

from __future__ import annotations

from pathlib import Path

from torsor.formats import paths
from torsor.formats.documents import read_document, root_tag
from torsor.formats.mjcf.reader import read_mjcf
from torsor.formats.parsing import parse
from torsor.formats.report import Report
from torsor.formats.urdf.reader import UrdfOptions, read_urdf
from torsor.scene.scene import Scene

SUFFIXES = (".xml", ".mjcf", ".urdf")


def is_urdf(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and root_tag(read_document(paths.as_typed(path))) == "robot"


def read_model(path: Path, strict: bool, urdf_options: UrdfOptions) -> Scene:
    root, report = parse(read_document(paths.as_typed(path))), Report(strict)
    if root.tag == "robot":
        scene = read_urdf(root, urdf_options, report)
    elif root.tag == "mujoco":
        urdf_options.require_defaults(str(path))
        scene = read_mjcf(root, report)
    elif root.tag == "mujocoinclude":
        raise root.error("This <mujocoinclude> is only a part of a model. Load the file that includes it.")
    else:
        raise root.error(f"The root element is <{root.tag}>. Give an MJCF file (<mujoco>) or a URDF file (<robot>).")
    report.log()
    return scene
