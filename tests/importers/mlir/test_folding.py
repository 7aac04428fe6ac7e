"""The shape of the converted tree."""

import numpy as np

from hotloop.importers.mlir.convert import mlir_to_tree
from hotloop.tree.expr import Load, parse
from hotloop.tree.nodes import Assign
from hotloop.tree.walk import loops, walk


def statements(text):
    return [node for node, _ in walk(mlir_to_tree(text, "test.mlir").body) if isinstance(node, Assign)]


def test_a_store_is_one_statement_with_affine_indices():
    (only,) = statements("""func.func @kernel(%a: memref<?xf64>, %b: memref<?xf64>, %count: i32) {
      %one = arith.constant 1 : i32
      %c1 = arith.constant 1 : index
      %last = arith.subi %count, %one : i32
      %n = arith.index_cast %last : i32 to index
      scf.for %i = %c1 to %n step %c1 {
        %twice = arith.addi %i, %i : index
        %j = arith.subi %n, %twice : index
        %x = memref.load %a[%j] : memref<?xf64>
        %square = arith.mulf %x, %x : f64
        %unused = math.exp %square : f64
        %y = arith.negf %square : f64
        memref.store %y, %b[%i] : memref<?xf64>
      }
      return
    }""")
    assert only == Assign(parse("arg1[i0]"), parse("-(arg0[arg2 - 2*i0 - 1] * arg0[arg2 - 2*i0 - 1])"))


def test_nested_loops_share_one_private_accumulator():
    text = """func.func @kernel(%a: memref<4x5x6xf32>, %b: memref<4xf32>) {
      %zero = arith.constant 0.0 : f32
      affine.parallel (%i) = (0) to (4) {
        %s = affine.for %j = 0 to 5 iter_args(%p = %zero) -> f32 {
          %t = affine.for %k = 0 to 6 iter_args(%q = %p) -> f32 {
            %x = affine.load %a[%i, %j, %k] : memref<4x5x6xf32>
            %y = arith.addf %q, %x : f32
            affine.yield %y : f32
          }
          affine.yield %t : f32
        }
        affine.store %s, %b[%i] : memref<4xf32>
      }
      return
    }"""
    (total,) = loops(mlir_to_tree(text, "test.mlir").body)[0].private
    clear, update, store = statements(text)
    assert clear.target == update.target == update.value.args[0] == store.value == Load(total)


def test_a_load_does_not_move_past_a_write(agree):
    text = """func.func @kernel(%a: memref<2x2xi64>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %flat = memref.collapse_shape %a [[0, 1]] : memref<2x2xi64> into memref<4xi64>
      %x = affine.load %a[0, 0] : memref<2x2xi64>
      %y = affine.load %a[0, 1] : memref<2x2xi64>
      %sum = arith.addi %x, %y : i64
      affine.store %y, %flat[0] : memref<4xi64>
      affine.store %sum, %flat[1] : memref<4xi64>
      %count = affine.load %a[1, 0] : memref<2x2xi64>
      %n = arith.index_cast %count : i64 to index
      scf.for %i = %c0 to %n step %c1 {
        %old = affine.load %flat[2] : memref<4xi64>
        %new = arith.subi %old, %x : i64
        affine.store %new, %flat[2] : memref<4xi64>
      }
      return
    }"""
    assert agree(text, [np.array([[1, 2], [6, 4]])])["arg0"].tolist() == [[2, 3], [0, 4]]


def test_a_long_chain_is_split_into_statements_that_dace_can_parse(agree):
    chain = "\n".join(f"%v{n + 1} = arith.addf %v{n}, %x : f64" for n in range(600))
    text = f"func.func @kernel(%v0: f64, %x: f64) -> f64 {{\n{chain}\nreturn %v600 : f64 }}"
    assert agree(text, [np.float64(1), np.float64(2)])["__return"] == 1201
