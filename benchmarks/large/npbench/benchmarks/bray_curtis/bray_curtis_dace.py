import dace
import numpy as np

NR = dace.symbol("NR", dtype=dace.int64)
NS = dace.symbol("NS", dtype=dace.int64)
NT = dace.symbol("NT", dtype=dace.int64)


@dace.program
def kernel(
    survey: dace.float32[NS, NT],
    reference: dace.float32[NR, NT],
    dist: dace.float32[NS, NR],
):
    survey_total = np.sum(survey, axis=1)
    reference_total = np.sum(reference, axis=1)
    for i in range(NS):
        unshared = np.sum(np.abs(reference - survey[i]), axis=1)
        dist[i] = unshared / (reference_total + survey_total[i])
