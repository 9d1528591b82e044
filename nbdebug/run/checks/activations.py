"""The execution at which a rectifier's output turns to all zeros."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.run.checks.operands import Details
from nbdebug.run.live import Operand
from nbdebug.run.model import Node

RECTIFIERS = ops.family("Maximum Relu Relu6 ClipByValue Select")


def may_rectify(node: Node) -> bool:
    return ops.operation(node) in RECTIFIERS


def check_all_zero(result: Any, _: list[Operand]) -> Details | None:
    if result.size < 2 or result.item(0) or result.item(-1) or result.item(result.size // 2):
        return None
    # Counting bytes is several times quicker than counting floats.
    return None if np.count_nonzero(result != 0) else {"kind": "all_zero"}
