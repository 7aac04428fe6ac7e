// A register block of RY rows by NV vectors; each loaded row of the sample feeds all RY rows.
// Needs NY >= 4, NX >= 48 and KY >= 3.
#include <stdint.h>
#include <string.h>

#ifdef __AVX512F__
#define VL 16
#else
#define VL 8
#endif
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define AT(p) (*(vec *)(p))
#define UNROLL _Pragma("GCC unroll 16")
typedef float vec __attribute__((vector_size(4 * VL), aligned(4)));

enum { RY = 4, NV = 3 };

// Adds one row of the sample to the rows [first, last] of the block.
static inline __attribute__((always_inline)) void tap(vec sum[RY][NV], const float *in, const float *w,
                                                      int first, int last) {
    vec s[NV];
    UNROLL for (int v = 0; v < NV; v++) {
        s[v] = AT(in + v * VL);
        __asm__("" : "+v"(s[v]));  // Load once.
    }
    UNROLL for (int r = first; r <= last; r++) {
        vec weight = w[-r] - (vec){0};
        UNROLL for (int v = 0; v < NV; v++) sum[r][v] += weight * s[v];
        __asm__ volatile("" : "+v"(sum[r][0]), "+v"(sum[r][1]), "+v"(sum[r][2]) : : "memory");  // No spills.
    }
}

static __attribute__((noinline)) void block(const float *in, const float *w, float *out, long dy, long dz,
                                            long KX, long KY, long KZ, long NX) {
    vec sum[RY][NV];
    UNROLL for (int r = 0; r < RY; r++)
        UNROLL for (int v = 0; v < NV; v++) sum[r][v] = (vec){0};
    for (long i = 0; i < KZ; i++)
        for (long k = 0; k < KX; k++) {
            const float *row = in + i * dz + k;
            UNROLL for (int j = 0; j < RY - 1; j++, row += dy) tap(sum, row, w++, 0, j);
            for (long j = RY - 1; j < KY; j++, row += dy) tap(sum, row, w++, 0, RY - 1);
            UNROLL for (int j = 0; j < RY - 1; j++, row += dy) tap(sum, row, w + j, j + 1, RY - 1);
        }
    UNROLL for (int r = 0; r < RY; r++)
        UNROLL for (int v = 0; v < NV; v++) AT(out + r * NX + v * VL) = sum[r][v];
}

void run(const float *sample, const float *psf, float *image, int64_t KX, int64_t KY, int64_t KZ, int64_t NX,
         int64_t NY, int64_t NZ) {
    long dy = NX + KX - 1, dz = dy * (NY + KY - 1);
    float w[KZ * KX * KY];
    for (long i = 0; i < KZ; i++)
        for (long j = 0; j < KY; j++)
            for (long k = 0; k < KX; k++) w[(i * KX + k) * KY + j] = psf[(i * KY + j) * KX + k];
#pragma omp parallel for schedule(dynamic)
    for (long z = 0; z < NZ; z++)
        for (long y0 = 0; y0 < NY; y0 += RY)
            for (long x0 = 0; x0 < NX; x0 += NV * VL) {
                // The last block overlaps the one before it.
                long y = MIN(y0, NY - RY), x = MIN(x0, NX - NV * VL);
                block(sample + z * dz + y * dy + x, w, image + (z * NY + y) * NX + x, dy, dz, KX, KY, KZ, NX);
            }
}
