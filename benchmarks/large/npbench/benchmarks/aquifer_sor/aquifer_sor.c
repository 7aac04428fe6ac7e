// Overlapped column strips, each a wavefront of half sweeps over a ring of rows.
// The ring holds even and odd columns apart, so that one colour is contiguous.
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
#define AT(p) (*(vec *)(p))
typedef double vec __attribute__((vector_size(8 * VL), aligned(8)));

enum { DEPTH = 30, STRIP = 1152, ROWS = 8 };
enum { HALO = 2 * DEPTH, HALF = (STRIP / 2 + HALO + 23) / 8 * 8, RING = HALO + ROWS + 2 };
enum { H = 0, TX = 2 * HALF, TY = 4 * HALF, Q = 6 * HALF, PITCH = 8 * HALF + 8 };
#define SLOT(i) (ring + (unsigned)(i) % RING * PITCH + 8)

// Columns [lo, hi) of a ring row; from[0] is column lo.
static inline void split(double *restrict to, const double *restrict from, long lo, long hi) {
    if (lo < hi && lo & 1) to[HALF + lo++ / 2] = *from++;
    long n = (hi - lo) / 2;
    to += lo / 2;
    for (long j = 0; j < n; j++) to[j] = from[2 * j], to[HALF + j] = from[2 * j + 1];
    if (lo + 2 * n < hi) to[n] = from[2 * n];
}

// The inverse of split, for an even lo.
static inline void merge(double *restrict to, const double *restrict from, long lo, long hi) {
    long n = (hi - lo) / 2;
    from += lo / 2;
    for (long j = 0; j < n; j++) to[2 * j] = from[j], to[2 * j + 1] = from[HALF + j];
    if (lo + 2 * n < hi) to[2 * n] = from[n];
}

// Relaxes the columns of one parity in whole vectors that cover [lo, hi).
static inline void relax(const double *up, double *mid, const double *down, int odd, int lo, int hi,
                         double omega) {
    const double *side = mid + (odd ? 0 : HALF - 1);
    up += odd * HALF, mid += odd * HALF, down += odd * HALF;
    for (long j = lo / 2 & -VL; j < (hi + 1 - odd) / 2; j += VL) {
        vec w = AT(side + TX + j), e = AT(mid + TX + j), n = AT(up + TY + j), s = AT(mid + TY + j);
        vec inflow = w * AT(side + j) + e * AT(side + j + 1) + n * AT(up + j) + s * AT(down + j);
        vec h = AT(mid + j);
        AT(mid + j) = h + omega * ((inflow + AT(mid + Q + j)) / (w + e + n + s) - h);
    }
}

void run(int64_t sweeps, double *head, const double *tx, const double *ty, const double *recharge,
         double omega, int64_t NX, int64_t NY) {
    static double *edge;  // Old head on both sides of each strip's start.
    static size_t capacity;
    int64_t strips = (NX + STRIP - 1) / STRIP;
    size_t size = strips * NY * 2 * HALO * sizeof(double);
    if (size > capacity) free(edge), edge = malloc(capacity = size);
#define EDGE(k, i) (edge + ((k) * NY + (i)) * 2 * HALO)
#pragma omp parallel
    {
        double *ring = aligned_alloc(64, RING * PITCH * sizeof(double));
        for (int j = 0; j < RING * PITCH; j++) ring[j] = 1;
        for (int64_t done = 0; done < sweeps; done += DEPTH) {
            int T = 2 * MIN(DEPTH, sweeps - done);
#pragma omp for
            for (int64_t i = 0; i < NY; i++)
                for (int64_t k = 1; k < strips; k++)
                    memcpy(EDGE(k, i), head + i * NX + k * STRIP - T, 8 * (T + MIN(T, NX - k * STRIP)));
#pragma omp for schedule(dynamic)
            for (int64_t k = 0; k < strips; k++) {
                int64_t j0 = MAX(k * STRIP - T, 0);
                int lo = k * STRIP - j0, hi = MIN(lo + STRIP, NX - j0), w = MIN(hi + T, NX - j0);
                int west = k == 0, east = j0 + w == NX, last = (w - 1) % 2 * HALF + (w - 1) / 2;
                int lines = (w / 8 + T) / T * 8;
                for (int64_t r0 = 0; r0 < NY + T; r0 += ROWS) {
                    for (int64_t i = r0; i < MIN(r0 + ROWS, NY); i++) {
                        double *to = SLOT(i);
                        if (lo) split(to, EDGE(k, i), 0, lo);
                        split(to, head + i * NX + j0 + lo, lo, hi);
                        if (w > hi) split(to, EDGE(k + 1, i) + T, hi, w);
                        split(to + TX, tx + i * NX + j0, 0, w);
                        split(to + TY, ty + i * NX + j0, 0, w);
                        split(to + Q, recharge + i * NX + j0, 0, w);
                    }
                    for (int t = 1; t <= T; t++)
                        for (int64_t r = r0; r < r0 + ROWS; r++) {
                            if (r + ROWS < NY)
                                for (int j = (t - 1) * lines; j < MIN(t * lines, w); j += 8) {
                                    int64_t o = (r + ROWS) * NX + j0 + j;
                                    __builtin_prefetch(head + o, 0, 2), __builtin_prefetch(tx + o, 0, 2);
                                    __builtin_prefetch(ty + o, 0, 2), __builtin_prefetch(recharge + o, 0, 2);
                                }
                            int64_t i = r - t;
                            if (i < 1 || i > NY - 2) continue;
                            double *up = SLOT(i - 1), *mid = SLOT(i), *down = SLOT(i + 1);
                            double fixed_west = west ? mid[0] : 0, fixed_east = east ? mid[last] : 0;
                            relax(up, mid, down, (i + t + 1) & 1, west ? 0 : t, east ? w : w - t, omega);
                            if (west) mid[0] = fixed_west;
                            if (east) mid[last] = fixed_east;
                            if (t % 2 == 0 && i == 1) memcpy(up, mid, 16 * HALF);
                            if (t % 2 == 0 && i == NY - 2) memcpy(down, mid, 16 * HALF);
                        }
                    for (int64_t i = MAX(r0 - T, 1); i < MIN(r0 + ROWS - T, NY - 1); i++)
                        merge(head + i * NX + j0 + lo, SLOT(i), lo, hi);
                }
            }
#pragma omp single
            {
                memcpy(head, head + NX, 8 * NX);
                memcpy(head + (NY - 1) * NX, head + (NY - 2) * NX, 8 * NX);
            }
        }
        free(ring);
    }
}
