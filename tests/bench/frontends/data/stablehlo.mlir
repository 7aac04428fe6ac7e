module @exported {
  func.func public @main(%x: tensor<4x8xf32>, %w: tensor<8x3xf32>) -> tensor<4x3xf32> {
    %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<4x8xf32>, tensor<8x3xf32>) -> tensor<4x3xf32>
    %1 = call @activate(%0) : (tensor<4x3xf32>) -> tensor<4x3xf32>
    return %1 : tensor<4x3xf32>
  }
  func.func private @activate(%x: tensor<4x3xf32>) -> tensor<4x3xf32> {
    %0 = stablehlo.tanh %x : tensor<4x3xf32>
    return %0 : tensor<4x3xf32>
  }
}
