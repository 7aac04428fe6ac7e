"""Which blocks of arrays BLAS can take as matrices."""

from hotloop.tree.affine import coefficient
from hotloop.tree.expr import Load, loads
from hotloop.tree.nodes import Tree

BLAS_TYPES = ("float32", "float64", "complex64", "complex128")


def is_matrix(tree: Tree, element: Load, rows: str = "_d0", columns: str = "_d1") -> bool:
    """Whether one variable walks the contiguous dimension of a dense array, and the other one more."""
    array = tree.arrays[element.array]
    if array.strides is not None or array.dtype not in BLAS_TYPES or any(map(loads, element.index)):
        return False
    moves = [(coefficient(index, rows), coefficient(index, columns)) for index in element.index]
    moving = [move for move in moves if move != (0, 0)]
    return bool(moves) and moves[-1] != (0, 0) and moving in ([(1, 0), (0, 1)], [(0, 1), (1, 0)])
