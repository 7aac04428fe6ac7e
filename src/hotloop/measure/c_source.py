"""A tree's C with the entry points through which it is checked and timed."""

from itertools import count

from hotloop.codegen.c import parameters, reachable, write_version
from hotloop.codegen.c.blas import uses_blas
from hotloop.codegen.c.names import Names
from hotloop.codegen.c.style import Style
from hotloop.codegen.c.text import string
from hotloop.codegen.constants import TYPES
from hotloop.measure.binary import entry_name
from hotloop.measure.source import NAME, Source
from hotloop.runtime.layout import Argument
from hotloop.support.cache import key
from hotloop.tree.blocks import span
from hotloop.tree.nodes import Tree
from hotloop.tree.sizes import size_text, strides
from hotloop.tree.types import read_as

_CLOCK = """\
int clock_gettime(int, void *), dprintf(int, const char *, ...);

static double hl_now(void) {
    struct { long seconds, nanoseconds; } now;
    clock_gettime(1, &now);
    return now.seconds + 1e-9 * now.nanoseconds;
}

static void hl_check(const char *error) {
    if (error) dprintf(2, "%s\\n", error), __builtin_abort();
}
"""
_LAPS = """
typedef struct { double *seconds, start; int last; } hl_laps;

static int hl_lap(hl_laps *laps, int nest) {
    double now = hl_now();
    laps->seconds[nest] = now - laps->start, laps->start = now;
    return nest == laps->last;
}
"""


def timed_entry(source_key: str) -> str:
    """The entry points of a binary, for a kernel's `hotloop_entry`."""
    name = entry_name(source_key)
    return f"""{_CLOCK}
void *{name}_open(void **args) {{ return args; }}
double {name}_call(void *state, void **args) {{
    double start = hl_now();
    hl_check(hotloop_entry(args));
    return hl_now() - start;
}}
int {name}_close(void *state) {{ return hotloop_leave(), 0; }}
"""


def arguments_of(tree: Tree, names: list[str]) -> tuple[Argument, ...]:
    def one(name: str) -> Argument:
        array = tree.arrays.get(name)
        if array is None or not array.shape:
            return Argument(name, array.dtype if array else read_as(tree.symbols[name]))
        shape, steps = (tuple(map(size_text, sizes)) for sizes in (array.shape, strides(array)))
        return Argument(name, array.dtype, shape, steps, size_text(span(array)))

    return tuple(map(one, names))


def c_source(tree: Tree) -> Source:
    """For separate arrays, at the sizes that the tree is specialised for. Raises UnsupportedError."""
    given, sizes, slots = parameters(tree), dict(tree.specialized), count()
    arguments, names = arguments_of(tree, given), Names(tree)
    version = write_version(
        tree,
        given,
        lambda: f"(hl_block **)hl_state + {next(slots)}",
        sizes=sizes,
        style=Style(after=lambda nest: f"if (hl_each && hl_lap(hl_each, {nest})) return 0;"),
    )
    unpacked = [
        f"    {TYPES[each.dtype]} {'*' * (each.shape is not None)}{names[each.name]} = "
        f"{'*' * (each.shape is None)}({TYPES[each.dtype]} *)hl_args[{position}];"
        for position, each in enumerate(arguments)
    ]
    unpacked += [
        f"    if ({names[n]} != {v}) return {string(f'built for {n} = {v}')};" for n, v in sizes.items()
    ]
    spares, lines = next(slots), "\n".join([*unpacked, version.body])
    body = f"""
static const char *{NAME}_run(void **hl_state, void **hl_args, hl_laps *hl_each) {{
{lines}
}}
void *{NAME}_open(void **args) {{ return __builtin_calloc({spares} + 1, sizeof(void *)); }}
double {NAME}_call(void *state, void **args) {{
    double start = hl_now();
    hl_check({NAME}_run(state, args, 0));
    return hl_now() - start;
}}
void {NAME}_nests(void *state, void **args, double *seconds, int last) {{
    hl_check({NAME}_run(state, args, &(hl_laps){{seconds, hl_now(), last}}));
}}
int {NAME}_close(void **state) {{
    for (int slot = 0; slot < {spares}; ++slot) __builtin_free(state[slot]);
    __builtin_free(state);
    return 0;
}}
"""
    blas = any(map(uses_blas, (version.helpers, *(each.helpers for each in reachable(version.callees)))))
    version.helpers["hl_now"] = _CLOCK + _LAPS
    return Source(key(body, arguments), "", body, True, arguments, ("blas",) * blas, c=version)
