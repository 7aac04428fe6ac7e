# The published comparison of searches: `hotloop run study --configfile benchmarks/searches.yaml`
threads: 2
suites:
  - name: unseen
    path: benchmarks/unseen
  - name: npbench
    path: ~/npbench
    preset: M
    kernels: [cavity_flow, floyd_warshall, gemver, heat_3d, jacobi_1d, lenet, ludcmp, syr2k, trmm, vadv]
tune:
  model: shipped
study:
  seeds: 3
  measure_seconds: [5, 15, 30, 60]
  hybrid_seconds: [5, 15, 30]
  stored: [results/reference/variants.csv]
