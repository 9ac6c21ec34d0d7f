"""The flash and RAM that generated C needs, estimated without a compiler."""

import dataclasses

from dualwire._export.c_source import Source
from dualwire._export.nodes import DOUBLE

# Bytes of Thumb code from GCC 12 at -Os, rounded up. A Cortex-M4F does doubles by calling functions.
_CODE = {"argument": 8, "loop": 22, "access": 8}
_DOUBLE_OPERATION, _OTHER_OPERATION, _FUNCTION = 20, 10, 12
_RUNTIME = 4_000
"""Double arithmetic, memcpy and memset."""
_LIBM = [
    (("sin", "cos", "tan"), 6_000),
    (("erf", "erfc"), 4_000),
    (("pow",), 3_500),
    (("asin", "acos", "atan", "atan2"), 3_500),
    (("sinh", "cosh", "tanh", "expm1"), 2_000),
    (("asinh", "acosh", "atanh", "log1p"), 3_000),
    (("exp", "erf", "erfc", "sinh", "cosh"), 1_000),
    (("log", "asinh", "acosh"), 1_100),
    (("sqrt", "pow", "asin", "acos", "asinh", "acosh"), 600),
    (("rem", "cbrt", "floor", "ceil"), 1_500),
]
"""Operations that draw on one part of newlib's libm, and its size in double precision."""
_FRAMES = 1_000
"""The stack that is not workspace, and libm's own variables."""
_LARGE_ANGLE = 750
"""The further stack that libm takes to reduce a large angle, which a wild reading can make."""


@dataclasses.dataclass(frozen=True)
class Footprint:
    """Bytes on a Cortex-M4F, with libm. Only `constants` and `state` are exact; the rest errs upwards."""

    constants: int
    """The weights and other tables, in flash."""
    code: int
    """The instructions, in flash."""
    state: int
    """What is kept between decisions, in RAM."""
    stack: int
    """The most that a decision takes, in RAM."""

    @classmethod
    def of(cls, source: Source, state: int) -> Footprint:
        """The footprint of `source`, and of a `state` of so many bytes."""
        code = _RUNTIME + _FUNCTION * len(source.kernels)
        for (op, kind), count in source.operations.items():
            code += count * _CODE.get(op, _DOUBLE_OPERATION if kind == DOUBLE else _OTHER_OPERATION)
        for ops, size in _LIBM:
            kinds = {kind for op, kind in source.operations if op in ops}
            code += sum(size if kind == DOUBLE else size // 2 for kind in kinds)
        constants = state + sum(table.bytes for table in source.tables.values())
        circular = any(op in ("sin", "cos", "tan") for op, _ in source.operations)
        return cls(constants, code, state, source.workspace + _FRAMES + _LARGE_ANGLE * circular)

    @property
    def flash(self) -> int:
        """Constants and code."""
        return self.constants + self.code

    @property
    def ram(self) -> int:
        """One state, and the stack of a step."""
        return self.state + self.stack

    def __str__(self) -> str:
        flash, constants, ram, stack = (n / 1024 for n in (self.flash, self.constants, self.ram, self.stack))
        return (
            f"about {flash:.0f} KB of flash ({constants:.0f} KB of it constants) and {ram:.1f} KB of RAM "
            f"({stack:.1f} KB of it stack)"
        )
