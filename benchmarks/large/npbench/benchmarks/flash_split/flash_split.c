// Cells in the lanes, NV independent vectors at a time to keep the divider busy.
#include <stdint.h>

#ifdef __AVX512F__
#define VL 8
#else
#define VL 4
#endif
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define AT(p) (*(vec *)(p))
#define UNROLL _Pragma("GCC unroll 16")
typedef double vec __attribute__((vector_size(8 * VL), aligned(8)));
typedef int64_t ivec __attribute__((vector_size(8 * VL)));

enum { NV = 4, CELLS = NV * VL };

void run(int64_t iters, const double *feed, const double *ratio, double *vapour, double *liquid, int64_t N,
         int64_t NC) {
#pragma omp parallel for schedule(dynamic, 256)
    for (long i0 = 0; i0 < N; i0 += CELLS) {
        long cells = MIN(CELLS, N - i0);
        vec excess[NC][NV], top[NC][NV], lo[NV], hi[NV];
        for (long i = 0; i < CELLS; i++)
            for (long c = 0; c < NC; c++) {
                long from = (i0 + MIN(i, cells - 1)) * NC + c;
                excess[c][i / VL][i % VL] = ratio[from] - 1.0;
                top[c][i / VL][i % VL] = feed[from] * (ratio[from] - 1.0);
            }
        UNROLL for (int v = 0; v < NV; v++) lo[v] = (vec){0}, hi[v] = lo[v] + 1.0;
        for (long it = 0; it < iters; it++) {
            long ahead = (i0 + CELLS) * NC + it * 16;
            if (it * 16 < CELLS * NC && ahead + 8 < N * NC)
                UNROLL for (int o = 0; o < 16; o += 8) {
                    __builtin_prefetch(feed + ahead + o), __builtin_prefetch(ratio + ahead + o);
                    __builtin_prefetch(liquid + ahead + o - CELLS * NC, 1);
                }
            vec mid[NV], residual[NV];
            UNROLL for (int v = 0; v < NV; v++) mid[v] = 0.5 * (lo[v] + hi[v]), residual[v] = (vec){0};
            for (long c = 0; c < NC; c++)
                UNROLL for (int v = 0; v < NV; v++) residual[v] += top[c][v] / (1.0 + mid[v] * excess[c][v]);
            UNROLL for (int v = 0; v < NV; v++) {
                ivec above = residual[v] > 0.0;
                lo[v] = (vec)(((ivec)mid[v] & above) | ((ivec)lo[v] & ~above));
                hi[v] = (vec)(((ivec)hi[v] & above) | ((ivec)mid[v] & ~above));
            }
        }
        double root[CELLS];
        UNROLL for (int v = 0; v < NV; v++) AT(root + v * VL) = 0.5 * (lo[v] + hi[v]);
        for (long i = 0; i < cells; i++) {
            long at = (i0 + i) * NC;
            vapour[i0 + i] = root[i];
#pragma omp simd
            for (long c = 0; c < NC; c++)
                liquid[at + c] = feed[at + c] / (1.0 + root[i] * (ratio[at + c] - 1.0));
        }
    }
}
