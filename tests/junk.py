"""Values of every wrong kind, and for each argument of the core's public calls, a function that passes one there."""

import decimal
import fractions
import functools
import inspect
import tempfile
from pathlib import Path

import numpy as np
from wild_scenes import readable

import torsor as ts

JUNK = [
    *(None, True, 0, -1, 1, 2, 0.5, -0.0, 1e-320, 1e-30, 1e30, 1e308, 10**400, 2**63, np.nan, np.inf, -np.inf, 1j),
    *("", "a", "1", "ball", "ball.position", "hinge.q", "time", ".", "a\0", "\ud800", b"ball", ..., object()),
    *(
        (),
        [],
        {},
        [[]],
        [None],
        ["a"],
        {1, 2},
        {"a": 1},
        {1: 2},
        {"ball.force": None},
        slice(2),
        range(3),
        range(10**15),
    ),
    *((1, 2), (0, 0, 0), (1, 2, 3), (1e300, 1e-300, 1), (0, 0, 0, 0), (1, np.nan, 1), [1, [2, 3]], ("1", "2", "3")),
    *(np.zeros((3, 3)), np.ones((2, 2, 2)), np.zeros((0, 3)), np.array(2), np.array("a"), np.array(["ball", "arm"])),
    *(np.arange(3, dtype=dtype) for dtype in ("u1", "f2", ">f8", "c16", "O", "m8[s]", np.longdouble)),
    *(np.ones(3, "?"), np.zeros(3, "i4,f8"), np.ones(6)[::-2], np.ma.array([1.0, 2, 3], mask=[0, 1, 0]), np.uint8(200)),
    *(decimal.Decimal(1), fractions.Fraction(1, 3), ts.Box(1), ts.Hinge(), ts.PerStep(None), ts.PerStep(np.ones(2))),
    *(lambda: 1, lambda w: None, lambda w: "a", lambda w: {1: 2}, lambda w: w, lambda w: w[0], lambda w: [[1], 2]),
]


def scene_of(n, **settings):
    scene = (ts.Scene if n == 3 else ts.Scene2D)(**settings)
    scene.add_plane("ground")
    for k, name in enumerate(("ball", "arm", "hand")):
        scene.add_body(name, ts.Sphere(0.1), 1, position=(k, 0, 0.1)[-n:])
    axis = {"axis": (0, 1, 0)} if n == 3 else {}
    scene.add_joint("hinge", ts.Hinge(**axis), None, "arm")
    scene.add_joint("wrist", ts.Hinge(**axis), "arm", "hand")
    scene.add_motor("motor", "hinge", ts.Torque())
    return scene


def exercise(made):
    sim = made if isinstance(made, ts.Simulation) else ts.Simulation(made)
    sim.step(2)
    readable(sim)


def height(w):
    return w["ball.position"][-1]


def added(n, method):
    def call(**arguments):
        getattr(scene := scene_of(n), method)(**arguments)
        exercise(scene)

    return call


def as_part(n, kind, method, key, **others):
    return lambda **arguments: added(n, method)(**others, **{key: kind(**arguments)})


def on_simulation(method):
    def call(**arguments):
        sim = ts.Simulation(scene_of(3))
        sim.step()
        getattr(sim, method)(*arguments.values()) if method[0] == "_" else getattr(sim, method)(**arguments)
        exercise(sim)

    return call


def on_recording(method):
    def call(**arguments):
        with tempfile.TemporaryDirectory() as folder:
            getattr(ts.Simulation(scene_of(3)).run(2), method)(Path(folder, "out.png"), **arguments)

    return call


def controlled(**arguments):
    ts.Simulation(scene_of(3)).run(2, controller=ts.Controller(**arguments))


def scene_calls(n):
    kind, up = ts.Scene if n == 3 else ts.Scene2D, {"axis": (0, 0, 1)[-n:]}
    yield kind, lambda **settings: exercise(scene_of(n, **settings)), {}
    for method, arguments in {
        "add_body": {"shape": ts.Box(0.1)},
        "add_plane": {},
        "add_frame": {"body": "ball"},
        "add_joint": {"kind": ts.Fixed(), "child": "ball"},
        "add_motor": {"joint": "wrist", "kind": ts.PID(1)},
        "add_coupling": {"follower": "wrist", "leader": "hinge"},
        "add_spring": {"a": "ball", "b": "hand", "stiffness": 1},
        "add_pin": {"a": "ball", "b": "hand"},
        "add_force": {"law": lambda w: {"ball.force": w["gravity"]}},
    }.items():
        yield getattr(kind, method), added(n, method), {"name": "new", **arguments}
    yield kind.set_contact, added(n, "set_contact"), {"a": "ball", "b": "ground", "friction": 1}
    rod, corners = {"radius": 0.1, "half_length": 0.1}, {"vertices": np.eye(4)[:, :n] / 9}
    shapes = {ts.Box: {"half_size": 0.1}, ts.Sphere: {"radius": 0.1}, ts.Capsule: rod, ts.Convex: corners}
    for shape, sizes in (shapes | ({ts.Cylinder: rod} if n == 3 else {})).items():
        yield shape, as_part(n, shape, "add_body", "shape", name="new"), sizes
    for joint in (ts.Slider, ts.Free, *(ts.Hinge, ts.Ball, ts.Planar) * (n == 3)):
        given = up if joint in (ts.Slider, ts.Hinge, ts.Planar) else {}
        yield joint, as_part(n, joint, "add_joint", "kind", name="new", child="ball"), given


def calls():
    """Each is (what has the signature, a function that takes the same keywords, sound arguments)."""
    yield from scene_calls(3)
    yield from scene_calls(2)
    for motor, given in ((ts.Torque, {}), (ts.Velocity, {}), (ts.PID, {"kp": 1})):
        yield motor, as_part(3, motor, "add_motor", "kind", name="new", joint="wrist"), given
    yield ts.Impact, as_part(3, ts.Impact, "set_contact", "law", a="ball", b="ground"), {}
    yield ts.Simulation, lambda **arguments: readable_start(ts.Simulation(**arguments)), {"scene": scene_of(3)}
    yield ts.Controller, controlled, {"function": lambda w: {"ball.force": w["gravity"]}}
    for method, arguments in {
        "__getitem__": {"name": "q"},
        "__contains__": {"name": "q"},
        "__setitem__": {"name": "ball.position", "value": (0, 0, 1)},
        "apply_force": {"body": "ball", "force": (0, 0, 1)},
        "add_body": {"name": "new", "shape": ts.Box(1)},
        "remove_body": {"name": "hand"},
        **{method: {} for method in ("contacts", "reset", "step")},
        "run": {"steps": 2},
        "gradient": {"loss": height, "steps": 2, "wrt": "gravity"},
    }.items():
        yield getattr(ts.Simulation, method), on_simulation(method), arguments
    for name in ("ball.mass", "ball.inertia", "ball.orientation", "ball.radius", "q", "control", "time"):
        yield lambda value: None, functools.partial(on_simulation("__setitem__"), name=name), {}
    for key in ("inputs", "data"):
        for wrap in (lambda x: x, ts.PerStep):
            yield lambda value: None, functools.partial(run_with, key, wrap), {}
    yield lambda size, fps, world, goal: None, on_recording("to_gif"), {"size": 16}
    yield lambda names: None, on_recording("plot"), {"names": "control"}
    for reader in (ts.Simulation.restore, ts.load_policy, ts.load_recording):
        yield reader, reader, {"path": "no such file"}


def readable_start(sim):
    """Without a step, which would compile for each precision and number of lanes."""
    return sim["q"]


def run_with(key, wrap, value):
    on_simulation("run")(steps=2, **{key: {"ball.force" if key == "inputs" else "x": wrap(value)}})


def _passing(function, sound, name, junk):
    function(**sound | {name: junk})


CALLS = [
    (f"{signed.__qualname__}: {name}", functools.partial(_passing, function, sound, name))
    for signed, function, sound in calls()
    for name, parameter in inspect.signature(signed).parameters.items()
    if name != "self" and parameter.kind is not parameter.VAR_KEYWORD
]
