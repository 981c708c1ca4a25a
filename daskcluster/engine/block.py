"""TEMPORARY: import from `engine.blocks`."""

from daskcluster.engine.blocks import Block

__all__ = ["Block"]
