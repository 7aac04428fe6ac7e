#!/usr/bin/env bash
# Snakemake runs this once it has made the environment. Python would load the system's C++ library,
# which can be too old for what conda's compiler builds.
set -eu
mkdir -p "$CONDA_PREFIX/etc/conda/activate.d"
cat > "$CONDA_PREFIX/etc/conda/activate.d/hotloop.sh" <<'END'
export LD_PRELOAD="$CONDA_PREFIX/lib/libstdc++.so.6${LD_PRELOAD:+:$LD_PRELOAD}"
END
