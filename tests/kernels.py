"""Compiling a pure function of scalars, and its pull-back, for tests of traced code."""

import numpy as np

from torsor import jit


class Compiled:
    """`function(*scalars) -> scalars`, applied to the rows of an array."""

    def __init__(self, function, inputs, dtype="float64", lanes=None):
        self.function, self.inputs = function, inputs
        self.target = jit.Target.widest(dtype) if lanes is None else jit.Target(dtype, lanes)
        self.forward = jit.compile_kernel(lambda *args: self._stage(*args, None, None)(), 3, self.target)
        self.backward = None

    def _stage(self, count, x, y, dx, dy):
        x = jit.buffer(x, adjoint=None if dx is None else jit.buffer(dx))
        y = jit.buffer(y, adjoint=None if dy is None else jit.buffer(dy))

        def stage():
            for row in jit.loop(count):
                results = list(self.function(*(x[row * self.inputs + i] for i in range(self.inputs))))
                self.outputs = len(results)
                for i, result in enumerate(results):
                    y[row * self.outputs + i] = result

        return stage

    def _pack(self, rows):
        blocks = -(-len(rows) // self.target.lanes)
        padded = np.resize(rows, (blocks * self.target.lanes, rows.shape[1]))
        packed = self.target.zeros(blocks, rows.shape[1])
        packed[...] = padded.reshape(blocks, self.target.lanes, -1).transpose(0, 2, 1)
        return packed

    def _run(self, kernel, rows, *others):
        rows = np.asarray(rows, dtype=float).reshape(-1, self.inputs)
        arrays = [self._pack(a) for a in (rows, np.zeros((len(rows), self.outputs)), *others)]
        kernel.call(len(arrays[0]), *(jit.address(a) for a in arrays))
        return [a.transpose(0, 2, 1).reshape(-1, a.shape[1])[: len(rows)] for a in arrays]

    def __call__(self, rows):
        return self._run(self.forward, rows)[1]

    def pull_back(self, rows, cotangents):
        if self.backward is None:
            self.backward = jit.compile_kernel(lambda *args: jit.pull_back(self._stage(*args)), 5, self.target)
        return self._run(self.backward, rows, np.zeros_like(rows, dtype=float), np.asarray(cotangents))[2]

    def differences(self, rows, cotangents, step=1e-6):
        """What `pull_back` should give, by central differences."""
        columns = [((self(rows + d) - self(rows - d)) * cotangents).sum(1) for d in step * np.eye(self.inputs)]
        return np.stack(columns, axis=1) / (2 * step)
