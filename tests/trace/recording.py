"""Made-up host and Kineto traces, laid out as PyTorch writes them."""

import json
import math
from dataclasses import dataclass

from hotloop.trace.analyse.summary import analysis_of
from hotloop.trace.convert.rank import convert
from hotloop.trace.et.graph import Kind, Node, Trace, Type
from hotloop.trace.pytorch.link import link_files

BACKWARD = "autograd::engine::evaluate_function: MmBackward0"


@dataclass
class T:
    """A tensor."""

    storage: int
    shape: tuple = (4,)
    dtype: str = "float"


def described(value):
    if isinstance(value, T):
        size = 8 if value.dtype in ("double", "long int") else 4
        return (
            [value.storage + 1000, value.storage, 0, math.prod(value.shape), size, "cpu"],
            list(value.shape),
            f"Tensor({value.dtype})",
        )
    if isinstance(value, list):
        values, shapes, types = fields(value).values()
        return values, shapes, f"GenericList[{','.join(types)}]"
    if value is None:
        return "<None>", [], "None"
    return value, [], {bool: "Bool", int: "Int", float: "Double", str: "String"}[type(value)]


def fields(values):
    parts = [described(each) for each in values]
    return {name: [part[n] for part in parts] for n, name in enumerate(("values", "shapes", "types"))}


class Recording:
    def __init__(self, rank=0, world=1, schema="1.1.1-chakra.0.0.4"):
        self.rank, self.world, self.schema = rank, world, schema
        self.ops, self.events, self.groups = [], [], []

    def op(self, name, start, end, inputs=(), outputs=(), thread=1, schema="", **args):
        """Give them in the order in which they begin."""
        number = len(self.ops) + 2
        around = [
            op
            for op in self.ops
            if op["thread"] == thread and op["start"] <= start and end <= op["end"] > start
        ]
        own = {"id": number, "name": name, "start": start, "end": end, "thread": thread, "schema": schema}
        own["sequence"] = args.get("Sequence number", -1)
        self.ops.append(
            own | {"parent": around[-1]["id"] if around else 1, "inputs": inputs, "outputs": outputs}
        )
        self.event(
            "cpu_op",
            name,
            start,
            end,
            100 + thread,
            {"External id": number, "Record function id": number, **args},
        )
        return self

    def event(self, category, name, start, end, thread, args):
        own = {
            "ph": "X",
            "cat": category,
            "name": name,
            "pid": 7,
            "tid": thread,
            "ts": 5e12 + start,
            "dur": end - start,
        }
        self.events.append(own | {"args": args})

    def call(self, name, start, end, thread=1):
        self.correlation = 5000 + len(self.events)
        self.event("cuda_runtime", name, start, end, 100 + thread, {"correlation": self.correlation})
        return self

    def work(self, name, start, end, stream=7, category="kernel", **args):
        """Launched by the last call."""
        self.event(
            category, name, start, end, stream, {"stream": stream, "correlation": self.correlation, **args}
        )
        return self

    def kernel(self, name, launch, start, end, stream=7, thread=1):
        return self.call("cudaLaunchKernel", launch, launch + 1, thread).work(name, start, end, stream)

    def node(self, op):
        attrs = {
            "rf_id": op["id"],
            "tid": op["thread"],
            "seq_id": op.get("sequence", -1),
            "op_schema": op["schema"],
        }
        node, sides = (
            {"id": op["id"], "name": op["name"]},
            {side: fields(op[side]) for side in ("inputs", "outputs")},
        )
        if self.schema != "1.0.1":
            named = [{"name": name, "type": "", "value": value} for name, value in attrs.items()]
            return node | {"ctrl_deps": op["parent"], **sides, "attrs": named}
        for side, own in sides.items():
            node |= {
                side: own["values"],
                f"{side[:-1]}_shapes": own["shapes"],
                f"{side[:-1]}_types": own["types"],
            }
        return node | attrs | {"parent": op["parent"]}

    def save(self, folder):
        root = {"id": 1, "name": "[pytorch|profiler|execution_trace|process]", "thread": 0, "parent": 1}
        ops = [*reversed(self.ops), root | {"schema": "", "inputs": (), "outputs": ()}]
        info = {"rank": self.rank, "world_size": self.world, "pg_config": self.groups}
        documents = {
            "host": {"schema": self.schema, "pid": 7, "nodes": list(map(self.node, ops))},
            "kineto": {"distributedInfo": info, "traceEvents": self.events},
        }
        folder.mkdir(parents=True, exist_ok=True)
        for kind, document in documents.items():
            (folder / f"{kind}.{self.rank}.json").write_text(json.dumps(document, indent=1))
        return [folder / f"{kind}.{self.rank}.json" for kind in documents]

    def converted(self, folder):
        return convert(link_files(*self.save(folder)))


def analyse(traces):
    return analysis_of(traces).document()


def named(trace, name):
    (node,) = (node for node in trace.nodes if node.name == name)
    return node


def waits_for(trace, later, earlier):
    """Through data dependencies alone, which are all that Chakra's own feeder follows."""
    by_id, seen, open_ = {node.id: node for node in trace.nodes}, set(), [named(trace, later).id]
    while open_:
        new = set(by_id[open_.pop()].data_deps) - seen
        seen |= new
        open_ += new
    return named(trace, earlier).id in seen


def compute(number, micros, *deps, name="work"):
    return Node(number, name, Type.COMPUTE, list(deps), duration=micros, attrs={"is_cpu_op": False})


def collective(number, micros, *deps, size=1000, kind=Kind.ALL_REDUCE, **attrs):
    attrs = {"comm_type": int(kind), "comm_size": size, **attrs}
    return Node(number, "collective", Type.COLLECTIVE, list(deps), duration=micros, attrs=attrs)


def message(number, micros, *deps, size=1000, **ends):
    kind = Type.SEND if "comm_dst" in ends else Type.RECV
    return Node(
        number, "message", kind, list(deps), duration=micros, attrs={"comm_size": size, "comm_tag": 0, **ends}
    )


def run_of(*ranks, **more):
    return [
        Trace(nodes, rank, len(ranks), origin=f"rank{rank}.et", **more) for rank, nodes in enumerate(ranks)
    ]
