// Skewed (t, z, y) tiles in a pipeline, two planes per register block.
// The time levels alternate between p and prev, whose frames must be equal. Needs NX >= 24.
#include <stdint.h>

#ifdef __AVX512F__
#define VL 16
#else
#define VL 8
#endif
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define AT(p) (*(vec *)(p))
#define UNROLL _Pragma("GCC unroll 16")
typedef float vec __attribute__((vector_size(4 * VL), aligned(4)));
typedef int32_t ivec __attribute__((vector_size(4 * VL)));

enum { DEPTH = 10, BY = 33, BZ = 16, BANDS = 2 };
// Keeps the compiler from giving every address its own spilled register.
#define OPAQUE(p) __asm__("" : "+r"(p))
#define INLINE static inline __attribute__((always_inline))

// One vector in each of nz planes; with `masked`, only the lanes in `keep` change.
INLINE void point(const float *u, float *o, const float *m, const vec *c, long dy, long dz, int nz,
                  int masked, ivec keep) {
    vec column[10], next[2];
    const float *walk = u - 4 * dz;
    UNROLL for (int k = 0; k < 8 + nz; k++, walk += dz) {
        OPAQUE(walk);
        column[k] = AT(walk);
    }
    UNROLL for (int k = 0; k < nz; k++) {
        const float *q = u + k * dz, *north = q, *south = q;
        OPAQUE(q);
        vec mid = column[k + 4], lap = c[0] * mid, old = AT(o + k * dz);
        UNROLL for (int r = 1; r <= 4; r++) {
            north -= dy, south += dy;
            OPAQUE(north);
            OPAQUE(south);
            lap += c[r] * ((column[k + 4 - r] + column[k + 4 + r]) + (AT(north) + AT(south)) +
                           (AT(q - r) + AT(q + r)));
        }
        next[k] = mid + mid - old + AT(m + k * dz) * lap;
        if (masked) next[k] = (vec)(((ivec)next[k] & keep) | ((ivec)old & ~keep));
    }
    UNROLL for (int k = 0; k < nz; k++) AT(o + k * dz) = next[k];
}

INLINE void row(const float *u, float *o, const float *m, const vec *c, long dy, long dz, int nz) {
    ivec lane;
    for (int l = 0; l < VL; l++) lane[l] = l;
    long n = dy - 8, x = -((uintptr_t)u / 4) % VL;
    if (x) point(u, o, m, c, dy, dz, nz, 1, lane < (int)x);
    for (; x + VL <= n; x += VL) point(u + x, o + x, m + x, c, dy, dz, nz, 0, lane);
    if (x < n) point(u + n - VL, o + n - VL, m + n - VL, c, dy, dz, nz, 1, lane >= (int)(x + VL - n));
}

static __attribute__((noinline)) void box(const float *u, float *o, const float *m, const float *coef,
                                          long dy, long dz, long z0, long z1, long y0, long y1) {
    vec c[5];
    for (int r = 0; r < 5; r++) c[r] = coef[r] - (vec){0};
    for (long z = z0; z < z1; z += 2)
        for (long y = y0; y < y1; y++) {
            long at = z * dz + y * dy + 4;
            if (z + 1 < z1) row(u + at, o + at, m + at, c, dy, dz, 2);
            else row(u + at, o + at, m + at, c, dy, dz, 1);
        }
}

void run(float *p, float *prev, const float *courant2, const float *coef, const float *wavelet, int64_t sz,
         int64_t sy, int64_t sx, int64_t NT, int64_t NX, int64_t NY, int64_t NZ) {
    float *level[2] = {p, prev};
#pragma omp parallel
    {
        for (long t0 = 0; t0 < NT; t0 += DEPTH) {
            long T = MIN(DEPTH, NT - t0);
            long ny = (NY - 12 + 4 * T + BY - 1) / BY, nz = (NZ - 12 + 4 * T + BZ - 1) / BZ;
#pragma omp for ordered(2) schedule(static, 1)
            for (long band = 0; band < BANDS; band++)
                for (long k = 0; k < nz; k++) {
#pragma omp ordered depend(sink : band - 1, k)
                    for (long j = band * ny / BANDS; j < (band + 1) * ny / BANDS; j++)
                        for (long s = 0; s < T; s++) {
                            long t = t0 + s, y = 4 + j * BY - 4 * s, z = 4 + k * BZ - 4 * s;
                            long y0 = MAX(y, 4), y1 = MIN(y + BY, NY - 4);
                            long z0 = MAX(z, 4), z1 = MIN(z + BZ, NZ - 4);
                            float *out = level[~t & 1];
                            box(level[t & 1], out, courant2, coef, NX, NY * NX, z0, z1, y0, y1);
                            if (sz >= z0 && sz < z1 && sy >= y0 && sy < y1)
                                out[(sz * NY + sy) * NX + sx] += wavelet[t];
                        }
#pragma omp ordered depend(source)
                }
        }
        if (NT & 1) {
#pragma omp for
            for (long i = 0; i < NZ * NY * NX; i++) {
                float swap = p[i];
                p[i] = prev[i], prev[i] = swap;
            }
        }
    }
}
