func.func @layer(%x: tensor<4x8xf32>, %w: tensor<8x3xf32>) -> tensor<4x3xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4x3xf32>
  %0 = linalg.matmul ins(%x, %w : tensor<4x8xf32>, tensor<8x3xf32>) outs(%zeros : tensor<4x3xf32>) -> tensor<4x3xf32>
  %1 = math.tanh %0 : tensor<4x3xf32>
  return %1 : tensor<4x3xf32>
}
