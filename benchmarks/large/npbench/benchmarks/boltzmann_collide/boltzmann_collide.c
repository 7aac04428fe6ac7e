// Cells in the lanes. The products f[j] * g[k] are packed per panel and met by the packed tensor
// in a register block of MR modes by NV vectors.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef __AVX512F__
#define VL 8
#else
#define VL 4
#endif
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define UNROLL _Pragma("GCC unroll 16")
typedef double vec __attribute__((vector_size(8 * VL), aligned(8)));

enum { MR = VL, NV = 3, NR = NV * VL, PANELS = 8, PAIRS = 1024 / VL };

static inline void block(const double *a, const vec *pairs, long n, vec *out) {
    vec sum[MR][NV];
    UNROLL for (int i = 0; i < MR; i++)
        UNROLL for (int v = 0; v < NV; v++) sum[i][v] = out[i * NV + v];
#pragma GCC unroll 2
    for (long q = 0; q < n; q++)
        UNROLL for (int i = 0; i < MR; i++)
            UNROLL for (int v = 0; v < NV; v++) sum[i][v] += a[q * MR + i] * pairs[q * NV + v];
    UNROLL for (int i = 0; i < MR; i++)
        UNROLL for (int v = 0; v < NV; v++) out[i * NV + v] = sum[i][v];
}

void run(const double *tensor, const double *f, const double *g, double *rate, int64_t NC, int64_t NM) {
    long modes = (NM + MR - 1) / MR * MR, n2 = NM * NM, step = MAX(PAIRS * 3 / 4 / NM, 1);
    double *packed = malloc(modes * n2 * sizeof(double));
#pragma omp parallel
    {
        long size = modes * NV;
        vec *ft = aligned_alloc(64, (3 * PANELS + step) * size * sizeof(vec));
        vec *gt = ft + PANELS * size, *out = gt + PANELS * size, *pairs = out + PANELS * size;
#pragma omp for
        for (long i = 0; i < modes; i += MR)
            for (long q = 0; q < n2; q++)
                for (int r = 0; r < MR; r++)
                    packed[i * n2 + q * MR + r] = i + r < NM ? tensor[(i + r) * n2 + q] : 0;
#pragma omp for schedule(dynamic)
        for (long c0 = 0; c0 < NC; c0 += PANELS * NR) {
            long cells = MIN(PANELS * NR, NC - c0), panels = (cells + NR - 1) / NR;
            for (long c = 0; c < panels * NR; c++)
                for (long j = 0; j < NM; j++) {
                    long to = c / NR * size + j * NV + c % NR / VL, from = (c0 + MIN(c, cells - 1)) * NM + j;
                    ft[to][c % VL] = f[from], gt[to][c % VL] = g[from];
                }
            memset(out, 0, panels * size * sizeof(vec));
            for (long j0 = 0; j0 < NM; j0 += step)
                for (long p = 0; p < panels; p++) {
                    long nj = MIN(step, NM - j0);
                    for (long j = 0; j < nj; j++) {
                        vec fj[NV];
                        UNROLL for (int v = 0; v < NV; v++) fj[v] = ft[p * size + (j0 + j) * NV + v];
                        for (long k = 0; k < NM; k++)
                            UNROLL for (int v = 0; v < NV; v++)
                                pairs[(j * NM + k) * NV + v] = fj[v] * gt[p * size + k * NV + v];
                    }
                    for (long i = 0; i < modes; i += MR)
                        block(packed + i * n2 + j0 * NM * MR, pairs, nj * NM, out + p * size + i * NV);
                }
            for (long c = 0; c < cells; c++)
                for (long i = 0; i < NM; i++)
                    rate[(c0 + c) * NM + i] = out[c / NR * size + i * NV + c % NR / VL][c % VL];
        }
        free(ft);
    }
    free(packed);
}
