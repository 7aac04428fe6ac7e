"""scf, affine and func against mlir-runner."""

import numpy as np

from hotloop.importers.mlir.convert import mlir_to_sdfg, mlir_to_tree
from hotloop.tree.nodes import Assign
from hotloop.tree.walk import loops, walk

CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(5))


def floats(*shape, dtype=np.float64):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype(dtype)


def test_carried_values_swap_and_steps_vary(agree):
    text = f"""func.func @kernel(%start: index, %stop: index, %step: index, %n: i32) -> (i64, i64, i32) {{
      {CONSTANTS}
      %zero = arith.constant 0 : i64
      %one = arith.constant 1 : i64
      %f:2 = scf.for %i = %start to %stop step %step iter_args(%a = %zero, %b = %one) -> (i64, i64) {{
        %v = arith.index_cast %i : index to i64
        %s = arith.addi %a, %v : i64
        %t = scf.for %j = %c0 to %c3 step %c2 iter_args(%x = %s) -> i64 {{
          %y = arith.addi %x, %b : i64
          scf.yield %y : i64
        }}
        scf.yield %b, %t : i64, i64
      }}
      %two = arith.constant 2 : i32
      %g = scf.for %k = %two to %n step %two iter_args(%p = %two) -> i32 : i32 {{
        %q = arith.muli %p, %k : i32
        scf.yield %q : i32
      }}
      return %f#0, %f#1, %g : i64, i64, i32
    }}"""
    agree(text, *([*map(np.int64, bounds), np.int32(n)] for *bounds, n in [(-7, 20, 3, 31), (5, 2, 1, -4)]))


def test_while_branches_switch_and_calls(agree):
    text = """func.func private @next(%x: i32) -> i32 {
      %one = arith.constant 1 : i32
      %three = arith.constant 3 : i32
      %odd = arith.trunci %x : i32 to i1
      %r = scf.if %odd -> i32 {
        %t = arith.muli %x, %three : i32
        %u = arith.addi %t, %one : i32
        scf.yield %u : i32
      } else {
        %h = arith.shrsi %x, %one : i32
        scf.yield %h : i32
      }
      return %r : i32
    }
    func.func @kernel(%seeds: memref<9xi32>, %steps: memref<9xi32>) {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      scf.forall (%i) in (9) {
        %seed = memref.load %seeds[%i] : memref<9xi32>
        %r:2 = scf.while (%x = %seed, %n = %zero) : (i32, i32) -> (i32, i32) {
          %go = arith.cmpi sgt, %x, %one : i32
          scf.condition(%go) %n, %x : i32, i32
        } do {
        ^bb0(%n: i32, %x: i32):
          %y = func.call @next(%x) : (i32) -> i32
          %m = arith.addi %n, %one : i32
          scf.yield %y, %m : i32, i32
        }
        %v = scf.index_switch %i -> i32
        case 2 { %w = func.call @next(%seed) : (i32) -> i32
                 scf.yield %w : i32 }
        case 5 { scf.yield %r#1 : i32 }
        default { scf.yield %r#0 : i32 }
        memref.store %v, %steps[%i] : memref<9xi32>
      }
      return
    }"""
    outputs = agree(text, [np.array([27, 1, 7, 9, 0, 6, 97, 3, 2], np.int32), np.zeros(9, np.int32)])
    assert outputs["arg1"][0] == 111


REDUCTIONS = f"""func.func @kernel(%a: memref<?x?xf64>, %counts: memref<3xi32>) -> (f64, f64, f64) {{
  {CONSTANTS}
  %n = memref.dim %a, %c0 : memref<?x?xf64>
  %m = memref.dim %a, %c1 : memref<?x?xf64>
  %init = arith.constant -0.5 : f64
  %one = arith.constant 1 : i32
  %r:3 = scf.parallel (%i, %j) = (%c0, %c1) to (%n, %m) step (%c1, %c2) init (%init, %init, %init)
      -> (f64, f64, f64) {{
    %x = memref.load %a[%i, %j] : memref<?x?xf64>
    %bin = arith.remui %i, %c3 : index
    %old = memref.atomic_rmw addi %one, %counts[%bin] : (i32, memref<3xi32>) -> i32
    scf.reduce(%x, %x, %x : f64, f64, f64) {{
    ^bb0(%p: f64, %q: f64):
      %s = arith.addf %q, %p : f64
      scf.reduce.return %s : f64
    }}, {{
    ^bb0(%p: f64, %q: f64):
      %s = arith.maximumf %p, %q : f64
      scf.reduce.return %s : f64
    }}, {{
    ^bb0(%p: f64, %q: f64):
      %less = arith.cmpf olt, %q, %p : f64
      %s = arith.select %less, %q, %p : f64
      scf.reduce.return %s : f64
    }}
  }}
  return %r#0, %r#1, %r#2 : f64, f64, f64
}}"""


def test_parallel_reductions(agree):
    with_nan = floats(5, 8)
    with_nan[2, 3] = np.nan
    agree(REDUCTIONS, *([a, np.zeros(3, np.int32)] for a in (floats(7, 9), floats(4, 1), with_nan)))


def test_a_reduction_stays_a_map_with_an_atomic_update():
    tree = mlir_to_tree(REDUCTIONS, "test.mlir")
    assert [loop.parallel for loop in loops(tree.body)] == [True, True, False, False, False, False]
    assert sum(isinstance(node, Assign) and node.atomic for node, _ in walk(tree.body)) == 2
    kinds = {type(node).__name__ for node, _ in mlir_to_sdfg(REDUCTIONS, "test.mlir").all_nodes_recursive()}
    assert "MapEntry" in kinds


def test_affine_division_rounds_as_mlir_does(agree):
    text = """func.func @kernel(%out: memref<16x4xi64>, %a: memref<16xi64>, %shift: index) -> i64 {
      affine.for %i = 0 to 16 {
        %f = affine.apply affine_map<(d)[s] -> ((d - s) floordiv 3)>(%i)[%shift]
        %c = affine.apply affine_map<(d)[s] -> ((d - s) ceildiv 3 * 100 + (d - s) mod 5)>(%i)[%shift]
        %x = arith.index_cast %f : index to i64
        %y = arith.index_cast %c : index to i64
        affine.store %x, %out[%i, 0] : memref<16x4xi64>
        affine.store %y, %out[%i, 1] : memref<16x4xi64>
        %u = affine.load %a[(15 - %i) mod 4 + ((15 - %i) floordiv 4) * 4] : memref<16xi64>
        %v = affine.load %a[(%i - 9) floordiv 2 + 5 + (%i - 9) mod 3] : memref<16xi64>
        affine.store %u, %out[%i, 2] : memref<16x4xi64>
        affine.if affine_set<(d)[s] : (d - s + 3 >= 0, (d - 7) mod 2 == 0)>(%i)[%shift] {
          affine.store %v, %out[%i, 3] : memref<16x4xi64>
        }
      }
      %top = affine.parallel (%t) = (0) to (16) step (5) reduce ("addi") -> i64 {
        %zero = arith.constant 0 : i64
        %sum = affine.for %i = max affine_map<(d) -> (d - 2, 0)>(%t) to min affine_map<(d) -> (d + 5, 16)>(%t)
            iter_args(%s = %zero) -> i64 {
          %p:2 = affine.delinearize_index %i into (4, 4) : index, index
          %j = affine.linearize_index [%p#1, %p#0] by (4, 4) : index
          %x = memref.load %a[%j] : memref<16xi64>
          %y = arith.subi %s, %x : i64
          affine.yield %y : i64
        }
        affine.yield %sum : i64
      }
      return %top : i64
    }"""
    agree(text, *([np.zeros((16, 4), np.int64), np.arange(16) ** 2 + 1, np.int64(s)] for s in (8, -3)))


def test_double_buffering_and_chosen_memrefs(agree):
    text = f"""func.func @kernel(%a: memref<8xf32>, %steps: index, %flag: i1) -> memref<8xf32> {{
      {CONSTANTS}
      %b = memref.alloc() : memref<8xf32>
      %r:2 = scf.for %t = %c0 to %steps step %c1 iter_args(%old = %a, %new = %b)
          -> (memref<8xf32>, memref<8xf32>) {{
        affine.for %i = 0 to 8 {{
          %x = affine.load %old[(%i + 1) mod 8] : memref<8xf32>
          %y = arith.addf %x, %x : f32
          affine.store %y, %new[%i] : memref<8xf32>
        }}
        scf.yield %new, %old : memref<8xf32>, memref<8xf32>
      }}
      %s = arith.select %flag, %r#0, %r#1 : memref<8xf32>
      return %s : memref<8xf32>
    }}"""
    agree(text, *([floats(8, dtype=np.float32), np.int64(n), np.bool_(f)] for n in (2, 3) for f in (0, 1)))


def test_bounds_and_guards_that_data_decides(agree):
    text = f"""func.func @kernel(%starts: memref<5xi32>, %columns: memref<?xi32>, %x: memref<6xf32>,
                                 %y: memref<4xf32>) {{
      {CONSTANTS}
      %zero = arith.constant 0.0 : f32
      %limit = arith.constant 0.1 : f32
      scf.parallel (%i) = (%c0) to (%c4) step (%c1) {{
        %next = arith.addi %i, %c1 : index
        %p = memref.load %starts[%i] : memref<5xi32>
        %q = memref.load %starts[%next] : memref<5xi32>
        %from = arith.index_cast %p : i32 to index
        %to = arith.index_cast %q : i32 to index
        memref.store %zero, %y[%i] : memref<4xf32>
        scf.for %k = %from to %to step %c1 {{
          %column = memref.load %columns[%k] : memref<?xi32>
          %j = arith.index_cast %column : i32 to index
          %v = memref.load %x[%j] : memref<6xf32>
          %e = math.tanh %v : f32
          %big = arith.maximumf %e, %v : f32
          %skip = arith.cmpf ule, %big, %limit : f32
          scf.if %skip {{
          }} else {{
            %s = memref.load %y[%i] : memref<4xf32>
            %t = arith.addf %s, %v : f32
            memref.store %t, %y[%i] : memref<4xf32>
          }}
        }}
      }}
      return
    }}"""
    starts, columns = np.int32([0, 3, 3, 4, 8]), np.int32([5, 0, 2, 1, 3, 4, 0, 1])
    agree(text, [starts, columns, np.float32([0.1, 2, -1, np.nan, 3, 0.5]), np.ones(4, np.float32)])
