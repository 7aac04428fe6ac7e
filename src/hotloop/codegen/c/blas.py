"""Products through BLAS."""

import re

from hotloop.codegen.c.expressions import Expressions
from hotloop.codegen.c.helpers import Helpers
from hotloop.codegen.constants import TYPES
from hotloop.tree.affine import sub
from hotloop.tree.blocks import element_at, offset
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import ONE, ZERO, Expr, Load
from hotloop.tree.lowering import einsum
from hotloop.tree.nodes import Call, Operand

LETTERS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}

_LAYOUT = """\
/* A matrix by its first element and the distances between its rows and between its columns. */
typedef struct { const void *first; int64_t down, across; } hl_matrix;

/* The leading dimension with which BLAS reads the matrix row by row, or 0 if it cannot. */
HOTLOOP_INLINE int hl_leading(int64_t rows, int64_t columns, int64_t down, int64_t across) {
    if (rows == 1) down = columns;
    return (across == 1 || columns == 1) && down >= columns && down <= INT32_MAX ? down : 0;
}"""

_PRODUCT = """\
#ifndef HOTLOOP_NO_BLAS
void cblas_Xgemm(int, int, int, int, int, int, FACTOR, const T *, int, const T *, int, FACTOR, T *, int);
void cblas_Xgemv(int, int, int, int, FACTOR, const T *, int, const T *, int, FACTOR, T *, int);
DOT_PROTOTYPE
#endif

/* c = a @ b, where a has m rows and k columns and b has n columns. */
static void hl_product_X(int64_t m, int64_t n, int64_t k, hl_matrix a, hl_matrix b, hl_matrix c) {
    enum { by_rows = 101, plain = 111, transposed = 112 };
    if (m <= 0 || n <= 0) return;
#ifdef HOTLOOP_PRODUCT
    if (k > 0) return HOTLOOP_PRODUCT('LETTER', (int64_t)sizeof(T), m, n, k, a, b, c);
#endif
    const T *x = a.first, *y = b.first, zero = 0;
    T *z = (T *)c.first;
    if (n > 1 && (m == 1 || (c.across != 1 && c.down == 1))) {
        hl_matrix left = {y, b.across, b.down}, right = {x, a.across, a.down}, out = {z, c.across, c.down};
        return hl_product_X(n, m, k, left, right, out);
    }
#ifndef HOTLOOP_NO_BLAS
    if (k > 0 && (m | n | k) <= INT32_MAX) {
        int a_rows = hl_leading(m, k, a.down, a.across), a_columns = hl_leading(k, m, a.across, a.down);
        int b_rows = hl_leading(k, n, b.down, b.across), b_columns = hl_leading(n, k, b.across, b.down);
        int c_rows = hl_leading(m, n, c.down, c.across);
        const T one = 1;
        if (m == 1 && a_columns && b_rows) {
            DOT_CALL;
            return;
        }
        if (n == 1 && (a_rows || a_columns) && b_rows && c_rows) {
            /* Some versions of OpenBLAS scale the old result by zero, which would keep a NaN. */
            for (int64_t i = 0; i < m; ++i) z[i * c.down] = 0;
            return cblas_Xgemv(by_rows, a_rows ? plain : transposed, a_rows ? m : k, a_rows ? k : m,
                               BY one, x, a_rows ? a_rows : a_columns, y, b_rows, BY one, z, c_rows);
        }
        if ((a_rows || a_columns) && (b_rows || b_columns) && c_rows)
            return cblas_Xgemm(by_rows, a_rows ? plain : transposed, b_rows ? plain : transposed, m, n, k,
                               BY one, x, a_rows ? a_rows : a_columns, y, b_rows ? b_rows : b_columns,
                               BY zero, z, c_rows);
    }
#endif
    for (int64_t i = 0; i < m; ++i) {
        for (int64_t j = 0; j < n; ++j) z[i * c.down + j * c.across] = zero;
        for (int64_t l = 0; l < k; ++l)
            for (int64_t j = 0; j < n; ++j)
                z[i * c.down + j * c.across] += x[i * a.down + l * a.across] * y[l * b.down + j * b.across];
    }
}"""


def uses_blas(helpers: Helpers) -> bool:
    return "hl_matrix" in helpers


def _declare(dtype: str, helpers: Helpers) -> str:
    vectors = "(int, const T *, int, const T *, int", "(k, x, a_columns, y, b_rows"
    if kind(dtype) == "c":
        dot = f"void cblas_Xdotu_sub{vectors[0]}, T *);", f"cblas_Xdotu_sub{vectors[1]}, z)"
    else:
        dot = f"T cblas_Xdot{vectors[0]});", f"*z = cblas_Xdot{vectors[1]})"
    text = (
        _PRODUCT.replace("LETTER", LETTERS[dtype])
        .replace("DOT_PROTOTYPE", dot[0])
        .replace("DOT_CALL", dot[1])
    )
    text = text.replace("FACTOR", "const T *" if kind(dtype) == "c" else "T").replace(
        "BY ", "&" * (kind(dtype) == "c")
    )
    helpers["hl_matrix"] = _LAYOUT
    helpers[name := f"hl_product_{LETTERS[dtype]}"] = re.sub(
        r"\bT\b", TYPES[dtype], re.sub(r"(?<=[a-z]_)X", LETTERS[dtype], text)
    )
    return name


def product(call: Call, code: Expressions) -> str:
    """The statement for a product without batch axes."""
    found = einsum(call, code.tree)
    extents = found.extents or {}

    def matrix(operand: Operand, axes: str, rows: str, columns: str) -> str:
        def at(moved: str) -> Load:
            return element_at(operand.element, [ONE if axis == moved else ZERO for axis in axes])

        def place(moved: str) -> Expr:
            return offset(at(moved).index, code.tree.arrays[operand.element.array])

        steps = (code.index(sub(place(axis), place(""))).text for axis in (rows, columns))
        return f"(hl_matrix){{&{code.element(at('')).text}, {', '.join(steps)}}}"

    sizes = [code.index(extents.get(axis, ONE)).text for axis in "mnk"]
    blocks = [
        matrix(*each, *axes)
        for each, axes in zip((*found.inputs, found.result), ("mk", "kn", "mn"), strict=True)
    ]
    name = _declare(code.tree.arrays[found.result[0].element.array].dtype, code.helpers)
    return f"{name}({', '.join(sizes + blocks)});"
