"""The seeded properties hold in the bounds-checked build, and that build does catch a stray access."""

import os
import subprocess
import sys
from pathlib import Path

CHECKED = os.environ | {"TORSOR_CHECK_BOUNDS": "1"}

STRAYS = """
import pytest
from torsor import jit
from torsor.jit.bounds import OutOfBounds

def by_address(memory, i):
    cells = jit.local(4)
    cells.fill(4, 0.0)
    memory[0] = jit.buffer(cells.address)[i]

def of_a_local(memory, i):
    cells = jit.local(4)
    cells.fill(4, 0.0)
    memory[0] = cells[i]

accesses = [
    lambda memory, i: memory.__setitem__(i, 1.0),
    lambda memory, i: memory.add(0, memory[i]),
    lambda memory, i: memory.add(0, memory.gather(jit.integer(i))),
    lambda memory, i: memory.scatter_add(jit.integer(i), 1.0),
    lambda memory, i: memory.view(jit.within(i, 4) // 4).add(0, 1.0),
    of_a_local,
    by_address,
]
for target in (jit.Target("float64", 1), jit.Target.widest("float32")):
    array = target.zeros(4)
    for access in accesses:
        kernel = jit.compile_kernel(lambda address, i: access(jit.buffer(address), i), 2, target)
        for i in (0, 3):
            kernel.call(jit.address(array), i)
        for i in (-1, 4):
            with pytest.raises(OutOfBounds):
                kernel.call(jit.address(array), i)
    with pytest.raises(OutOfBounds):
        kernel.call(jit.address(target.zeros(4)), 0)  # freed by now
"""


def test_stray_accesses_are_caught():
    subprocess.run([sys.executable, "-c", STRAYS], env=CHECKED, check=True)


def test_any_input_works_or_is_refused():
    command = [sys.executable, Path(__file__).with_name("properties.py"), "0", "30"]
    run = subprocess.run(command, env=CHECKED, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    worked = {name: int(count) for name, count, *_ in map(str.split, run.stdout.splitlines())}
    assert len(worked) == 7
    assert min(worked.values()) >= 2
    assert worked["scenes"] >= 20
