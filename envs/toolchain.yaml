# The workflow's rules name this file for `--sdm conda`. It has no Python, so that scripts keep the
# interpreter that hotloop is installed in.
channels:
  - conda-forge
dependencies:
  - gxx=13
  - openblas=0.3.*=openmp*
  - liblapacke
