threads: 2
suites:
  - name: unseen
    path: benchmarks/unseen
tune:
  budget: 60
  model: shipped
