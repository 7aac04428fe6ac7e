threads: 2
suites:
  - name: large
    path: benchmarks/large
    preset: L
tune:
  budget: 90
  model: shipped
