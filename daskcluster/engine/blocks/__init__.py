"""The rows that one task works on. Algorithms call a `Block`'s operations, never a kernel, to read rows."""

from daskcluster.engine.blocks.base import Block, CenterIndex
from daskcluster.engine.blocks.making import as_block, stack

__all__ = ["Block", "CenterIndex", "as_block", "stack"]
