"""Triton reads a kernel's source from its file, and its types are not Python's."""

# mypy: ignore-errors

import triton
import triton.language as tl


@triton.jit
def double_plus_one(source, target, count, block: tl.constexpr):
    index = tl.program_id(0) * block + tl.arange(0, block)
    inside = index < count
    tl.store(target + index, tl.load(source + index, mask=inside) * 2 + 1, mask=inside)
