// The reference samples are packed into panels and met in a register block of MR rows by NV vectors.
#include <stdint.h>
#include <stdlib.h>

#ifdef __AVX512F__
#define VL 16
#else
#define VL 8
#endif
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define AT(p) (*(vec *)(p))
#define UNROLL _Pragma("GCC unroll 16")
typedef float vec __attribute__((vector_size(4 * VL), aligned(4)));
typedef int32_t ivec __attribute__((vector_size(4 * VL)));

enum { MR = 5, NV = 2, COLS = NV * VL, ROWS = 8 * MR };

static float total(const float *x, long n) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (long k = 0; k < n; k++) sum += x[k];
    return sum;
}

static __attribute__((noinline)) void block(const float *a, const float *b, long n, float out[MR][COLS]) {
    vec sum[MR][NV];
    UNROLL for (int i = 0; i < MR; i++)
        UNROLL for (int v = 0; v < NV; v++) sum[i][v] = (vec){0};
    for (long k = 0; k < n; k++)
        UNROLL for (int i = 0; i < MR; i++)
            UNROLL for (int v = 0; v < NV; v++)
                sum[i][v] += (vec)((ivec)(AT(b + k * COLS + v * VL) - a[k * MR + i]) & INT32_MAX);
    UNROLL for (int i = 0; i < MR; i++)
        UNROLL for (int v = 0; v < NV; v++) AT(out[i] + v * VL) = sum[i][v];
}

void run(const float *survey, const float *reference, float *dist, int64_t NR, int64_t NS, int64_t NT) {
    static float *packed;
    static size_t capacity;
    long cols = (NR + COLS - 1) / COLS * COLS;
    size_t size = cols * (NT + 1) * sizeof(float);
    if (size > capacity) free(packed), packed = aligned_alloc(64, capacity = size);
    float *reference_total = packed + cols * NT;
#pragma omp parallel
    {
        float *a = malloc(ROWS * NT * sizeof(float)), survey_total[ROWS], out[MR][COLS];
#pragma omp for
        for (long j0 = 0; j0 < cols; j0 += COLS)
            for (int j = 0; j < COLS; j++) {
                const float *from = reference + MIN(j0 + j, NR - 1) * NT;
                reference_total[j0 + j] = total(from, NT);
                for (long k = 0; k < NT; k++) packed[j0 * NT + k * COLS + j] = from[k];
            }
#pragma omp for schedule(dynamic)
        for (long i0 = 0; i0 < NS; i0 += ROWS) {
            long rows = MIN(ROWS, NS - i0);
            for (int i = 0; i < ROWS; i++) {
                const float *from = survey + MIN(i0 + i, NS - 1) * NT;
                survey_total[i] = total(from, NT);
                for (long k = 0; k < NT; k++) a[(i / MR * NT + k) * MR + i % MR] = from[k];
            }
            for (long j0 = 0; j0 < cols; j0 += COLS)
                for (long i = 0; i < rows; i += MR) {
                    block(a + i * NT, packed + j0 * NT, NT, out);
                    for (long r = 0; r < MIN(MR, rows - i); r++)
                        for (long j = 0; j < MIN(COLS, NR - j0); j++)
                            dist[(i0 + i + r) * NR + j0 + j] =
                                out[r][j] / (reference_total[j0 + j] + survey_total[i + r]);
                }
        }
        free(a);
    }
}
