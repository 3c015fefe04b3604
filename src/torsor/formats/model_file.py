"""Telling the formats apart."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from torsor.formats import paths
from torsor.formats.documents import read_document, root_tag
from torsor.formats.element import Element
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
    with np.errstate(all="raise", under="ignore"), root.blamed():
        scene = _read(root, urdf_options, report)
    report.log()
    return scene


def _read(root: Element, urdf_options: UrdfOptions, report: Report) -> Scene:
    if root.tag == "robot":
        return read_urdf(root, urdf_options, report)
    if root.tag == "mujoco":
        urdf_options.require_defaults(str(root.path))
        return read_mjcf(root, report)
    if root.tag == "mujocoinclude":
        raise root.error("This <mujocoinclude> is only a part of a model. Load the file that includes it.")
    raise root.error(f"The root element is <{root.tag}>. Give an MJCF file (<mujoco>) or a URDF file (<robot>).")
