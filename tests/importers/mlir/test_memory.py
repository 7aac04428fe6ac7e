"""memref ops and lowered linalg against mlir-runner."""

import numpy as np
import pytest

from hotloop.importers.mlir.convert import mlir_to_sdfg

CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(5))


def floats(*shape):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype(np.float32)


def test_views(agree):
    strided = "memref<3x2xf32, strided<[48, 2], offset: ?>>"
    text = f"""func.func @kernel(%a: memref<6x4x6xf32>, %k: index, %one: memref<f32>)
        -> (memref<2x3xf32>, memref<144xf32>, memref<12xf32>, memref<3x2xf32>, f32) {{
      {CONSTANTS}
      %s = memref.subview %a[1, %k, 1][3, 1, 2][2, 1, 2] : memref<6x4x6xf32> to {strided}
      %t = memref.transpose %s (i, j) -> (j, i) : {strided} to memref<2x3xf32, strided<[2, 48], offset: ?>>
      %r0 = memref.alloc() : memref<2x3xf32>
      memref.copy %t, %r0 : memref<2x3xf32, strided<[2, 48], offset: ?>> to memref<2x3xf32>
      %flat = memref.collapse_shape %a [[0, 1, 2]] : memref<6x4x6xf32> into memref<144xf32>
      %e = memref.expand_shape %flat [[0, 1]] output_shape [16, 9] : memref<144xf32> into memref<16x9xf32>
      %x = memref.load %a[%c0, %c3, %c3] : memref<6x4x6xf32>
      %y = memref.load %one[] : memref<f32>
      memref.store %y, %e[%c2, %c3] : memref<16x9xf32>
      memref.store %x, %one[] : memref<f32>
      %rows = memref.subview %a[2, 1, 0][1, 2, 6][1, 1, 1]
        : memref<6x4x6xf32> to memref<2x6xf32, strided<[6, 1], offset: 54>>
      %line = memref.collapse_shape %rows [[0, 1]]
        : memref<2x6xf32, strided<[6, 1], offset: 54>> into memref<12xf32, strided<[1], offset: 54>>
      %r2 = memref.alloc() : memref<12xf32>
      memref.copy %line, %r2 : memref<12xf32, strided<[1], offset: 54>> to memref<12xf32>
      %odd = memref.reinterpret_cast %rows to offset: [5], sizes: [3, 2], strides: [7, 30]
        : memref<2x6xf32, strided<[6, 1], offset: 54>> to memref<3x2xf32, strided<[7, 30], offset: 5>>
      %r3 = memref.alloc() : memref<3x2xf32>
      memref.copy %odd, %r3 : memref<3x2xf32, strided<[7, 30], offset: 5>> to memref<3x2xf32>
      %shape = memref.alloca() : memref<2xindex>
      %c36 = arith.constant 36 : index
      memref.store %c36, %shape[%c0] : memref<2xindex>
      memref.store %c4, %shape[%c1] : memref<2xindex>
      %any = memref.reshape %a(%shape) : (memref<6x4x6xf32>, memref<2xindex>) -> memref<?x?xf32>
      %z = memref.load %any[%c4, %k] : memref<?x?xf32>
      return %r0, %flat, %r2, %r3, %z : memref<2x3xf32>, memref<144xf32>, memref<12xf32>, memref<3x2xf32>, f32
    }}"""
    agree(text, [floats(6, 4, 6), np.int64(2), np.array(7, np.float32)])


def test_globals(agree):
    blob = np.float32([1.5, -2, 0.1, 8]).tobytes().hex()
    text = f"""memref.global "private" constant @table : memref<2x2xf32> = dense<[[0.1, 2.0], [3.0, 1.0e-20]]>
    memref.global "private" constant @mask : memref<4xf32> = dense<[0xFF800000, 1.0, 0x7FC00000, 0x7F800000]>
    memref.global "private" constant @weights : memref<4xf32> = dense_resource<w>
    memref.global "private" constant @order : memref<4xi64> = dense<[2, 0, 3, 1]>
    memref.global "private" constant @keep : memref<4xi1> = dense<[true, false, true, true]>
    memref.global "private" @state : memref<4xf32> = dense<2.5>
    memref.global "private" @scratch : memref<4xf32> = dense<1.0>
    func.func @kernel(%out: memref<3x4xf32>) {{
      %table = memref.get_global @table : memref<2x2xf32>
      %flat = memref.collapse_shape %table [[0, 1]] : memref<2x2xf32> into memref<4xf32>
      %mask = memref.get_global @mask : memref<4xf32>
      %order = memref.get_global @order : memref<4xi64>
      %keep = memref.get_global @keep : memref<4xi1>
      affine.parallel (%i) = (0) to (4) {{
        %weights = memref.get_global @weights : memref<4xf32>
        %state = memref.get_global @state : memref<4xf32>
        %scratch = memref.get_global @scratch : memref<4xf32>
        %o = affine.load %order[%i] : memref<4xi64>
        %j = arith.index_cast %o : i64 to index
        %x = memref.load %flat[%j] : memref<4xf32>
        %w = affine.load %weights[%i] : memref<4xf32>
        %s = affine.load %state[%i] : memref<4xf32>
        %p = arith.mulf %w, %s : f32
        affine.store %p, %scratch[%i] : memref<4xf32>
        %q = affine.load %scratch[%i] : memref<4xf32>
        %m = affine.load %mask[%i] : memref<4xf32>
        %k = affine.load %keep[%i] : memref<4xi1>
        scf.if %k {{ affine.store %x, %out[2, %i] : memref<3x4xf32> }}
        affine.store %q, %out[0, %i] : memref<3x4xf32>
        affine.store %m, %out[1, %i] : memref<3x4xf32>
      }}
      return
    }}
    {{-# dialect_resources: {{ builtin: {{ w: "0x04000000{blob}" }} }} #-}}"""
    agree(text, [np.zeros((3, 4), np.float32)])


def test_each_iteration_has_its_own_scratch_space(agree):
    text = """func.func @kernel(%a: memref<?x?xf32>, %n: index, %m: index) {
      affine.parallel (%i) = (0) to (%n) {
        %row = memref.alloc(%m) : memref<?xf32>
        affine.for %j = 0 to %m {
          %x = affine.load %a[%i, %j] : memref<?x?xf32>
          affine.store %x, %row[symbol(%m) - 1 - %j] : memref<?xf32>
        }
        affine.for %j = 0 to %m step 8 {
          %size = affine.min affine_map<(j)[m] -> (8, m - j)>(%j)[%m]
          %tile = memref.alloca(%size) : memref<?xf32>
          %from = memref.subview %row[%j][%size][1] : memref<?xf32> to memref<?xf32, strided<[1], offset: ?>>
          %to = memref.subview %a[%i, %j][1, %size][1, 1]
            : memref<?x?xf32> to memref<?xf32, strided<[1], offset: ?>>
          memref.copy %from, %tile : memref<?xf32, strided<[1], offset: ?>> to memref<?xf32>
          memref.copy %tile, %to : memref<?xf32> to memref<?xf32, strided<[1], offset: ?>>
        }
        memref.dealloc %row : memref<?xf32>
      }
      return
    }"""
    a = floats(200, 301)
    np.testing.assert_array_equal(agree(text, [a, np.int64(200), np.int64(301)])["arg0"], a[:, ::-1])


def test_linalg_on_dynamic_tensors_leaves_its_arguments_alone(agree):
    text = """func.func @kernel(%a: tensor<?x?xf32>, %b: tensor<?x5xf32>, %c: tensor<?x5xf32>)
        -> (tensor<?x5xf32>, tensor<f32>) {
      %p = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x5xf32>) outs(%c : tensor<?x5xf32>)
        -> tensor<?x5xf32>
      %bias = arith.constant dense<[1.0, -2.0, 0.5, 0.0, 3.0]> : tensor<5xf32>
      %r = linalg.generic {iterator_types = ["parallel", "parallel"],
          indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>]}
          ins(%bias : tensor<5xf32>) outs(%p : tensor<?x5xf32>) {
      ^bb0(%x: f32, %y: f32):
        %s = arith.maximumf %x, %y : f32
        linalg.yield %s : f32
      } -> tensor<?x5xf32>
      %e = math.exp %r : tensor<?x5xf32>
      %zero = arith.constant dense<0.0> : tensor<f32>
      %t = linalg.reduce { arith.addf } ins(%r : tensor<?x5xf32>) outs(%zero : tensor<f32>)
        dimensions = [0, 1]
      return %e, %t : tensor<?x5xf32>, tensor<f32>
    }"""
    inputs = [floats(3, 4), floats(4, 5), floats(3, 5)]
    np.testing.assert_array_equal(agree(text, inputs)["arg2"], inputs[2])


def test_linalg_on_memrefs(agree):
    text = """func.func @kernel(%image: memref<7x8xf32>, %filter: memref<3x3xf32>, %out: memref<5x6xf32>) {
      %one = arith.constant 1.0 : f32
      linalg.fill ins(%one : f32) outs(%out : memref<5x6xf32>)
      linalg.conv_2d ins(%image, %filter : memref<7x8xf32>, memref<3x3xf32>) outs(%out : memref<5x6xf32>)
      return
    }"""
    agree(text, [floats(7, 8), floats(3, 3), floats(5, 6)])


def test_a_time_loop_on_padded_tensors(agree):
    text = f"""func.func @kernel(%u: tensor<6xf32>) -> tensor<2x6xf32> {{
      {CONSTANTS}
      %edge = arith.constant 0.25 : f32
      %r = scf.for %t = %c0 to %c3 step %c1 iter_args(%v = %u) -> tensor<6xf32> {{
        %p = tensor.pad %v low[1] high[1] {{
        ^bb0(%i: index):
          tensor.yield %edge : f32
        }} : tensor<6xf32> to tensor<8xf32>
        %left = tensor.extract_slice %p[0][6][1] : tensor<8xf32> to tensor<6xf32>
        %right = tensor.extract_slice %p[2][6][1] : tensor<8xf32> to tensor<6xf32>
        %s = arith.subf %left, %right : tensor<6xf32>
        scf.yield %s : tensor<6xf32>
      }}
      %both = tensor.concat dim(0) %r, %u : (tensor<6xf32>, tensor<6xf32>) -> tensor<12xf32>
      %rows = tensor.expand_shape %both [[0, 1]] output_shape [2, 6] : tensor<12xf32> into tensor<2x6xf32>
      return %rows : tensor<2x6xf32>
    }}"""
    agree(text, [floats(6)])


def test_softmax(run_sdfg):
    text = """func.func @main(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
      %e = tensor.empty() : tensor<3x5xf32>
      %r = linalg.softmax dimension(1) ins(%x : tensor<3x5xf32>) outs(%e : tensor<3x5xf32>) -> tensor<3x5xf32>
      return %r : tensor<3x5xf32>
    }"""
    x = floats(3, 5)
    result = run_sdfg(mlir_to_sdfg(text, "test.mlir"), {"arg0": x})["__return"]
    assert result == pytest.approx(np.exp(x) / np.exp(x).sum(1, keepdims=True), rel=1e-5)
