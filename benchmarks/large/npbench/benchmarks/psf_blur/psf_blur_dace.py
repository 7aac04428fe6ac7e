import dace

KX = dace.symbol("KX", dtype=dace.int64)
KY = dace.symbol("KY", dtype=dace.int64)
KZ = dace.symbol("KZ", dtype=dace.int64)
NX = dace.symbol("NX", dtype=dace.int64)
NY = dace.symbol("NY", dtype=dace.int64)
NZ = dace.symbol("NZ", dtype=dace.int64)


@dace.program
def kernel(
    sample: dace.float32[NZ + KZ - 1, NY + KY - 1, NX + KX - 1],
    psf: dace.float32[KZ, KY, KX],
    image: dace.float32[NZ, NY, NX],
):
    image[:] = 0.0
    for i in range(KZ):
        for j in range(KY):
            for k in range(KX):
                image += psf[i, j, k] * sample[i : i + NZ, j : j + NY, k : k + NX]
