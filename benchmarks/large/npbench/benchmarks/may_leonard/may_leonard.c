// Overlapped column strips, each a wavefront over a ring of rows.
// Row i of time level t lives in slot i - t, so an update overwrites the row above it.
// The ghost cells must be periodic on entry.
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
#define UNROLL _Pragma("GCC unroll 16")
typedef double vec __attribute__((vector_size(8 * VL), aligned(8)));

enum { DEPTH = 20, STRIP = 400, ROWS = 8 };
enum { PAD = (DEPTH + 15) / 8 * 8, W = STRIP + 2 * PAD, RING = 2 * DEPTH + ROWS };
#define SLOT(i) (ring + (unsigned)(i) % RING * 3 * W + PAD)

static inline int64_t wrap(int64_t i, int64_t n) {
    while (i < 0) i += n;
    while (i >= n) i -= n;
    return i;
}

static inline void update(double *up, const double *mid, const double *down, int lo, int hi, double diff,
                          double sigma, double dt) {
    for (long j = lo & -VL; j < hi; j += VL) {
        vec u[3], next[3];
        UNROLL for (int f = 0; f < 3; f++) u[f] = AT(mid + f * W + j);
        vec room = 1.0 - u[0] - u[1] - u[2];
        UNROLL for (int f = 0; f < 3; f++) {
            long o = f * W + j;
            vec lap = AT(up + o) + AT(down + o) + AT(mid + o - 1) + AT(mid + o + 1) - 4.0 * u[f];
            next[f] = u[f] + dt * (diff * lap + u[f] * (room - sigma * u[(f + 2) % 3]));
        }
        UNROLL for (int f = 0; f < 3; f++) AT(up + f * W + j) = next[f];
    }
}

void run(int64_t steps, double *a, double *b, double *c, double diff, double sigma, double dt, int64_t NX,
         int64_t NY) {
    static double *edge;  // Old columns on both sides of each strip's start.
    static size_t capacity;
    double *field[3] = {a + NX + 1, b + NX + 1, c + NX + 1};
    int64_t nx = NX - 2, ny = NY - 2, strips = (nx + 2 * STRIP - 1) / (2 * STRIP) * 2;
    size_t size = strips * ny * 6 * DEPTH * sizeof(double);
    if (size > capacity) free(edge), edge = malloc(capacity = size);
#define EDGE(k, i, f) (edge + (((k) * ny + (i)) * 3 + (f)) * 2 * DEPTH)
#pragma omp parallel
    {
        double *ring = aligned_alloc(64, (RING + DEPTH) * 3 * W * sizeof(double));
        double *top = ring + RING * 3 * W;  // Old first rows, read again at the bottom.
        memset(ring, 0, RING * 3 * W * sizeof(double));
        for (int64_t done = 0; done < steps; done += DEPTH) {
            int T = MIN(DEPTH, steps - done);
#pragma omp for
            for (int64_t i = 0; i < ny; i++)
                for (int f = 0; f < 3; f++)
                    for (int64_t k = 0; k < strips; k++) {
                        int64_t j0 = k * nx / strips - T;
                        double *e = EDGE(k, i, f), *row = field[f] + i * NX;
                        if (j0 >= 0 && j0 + 2 * T <= nx) memcpy(e, row + j0, 16 * T);
                        else for (int j = 0; j < 2 * T; j++) e[j] = row[wrap(j0 + j, nx)];
                    }
#pragma omp for schedule(dynamic)
            for (int64_t k = 0; k < strips; k++) {
                int64_t j0 = k * nx / strips, rows = ny + 2 * T, k1 = (k + 1) % strips;
                int w = (k + 1) * nx / strips - j0;
                for (int i = 0; i < MIN(T, ny); i++)
                    for (int f = 0; f < 3; f++) memcpy(top + (i * 3 + f) * W, field[f] + i * NX + j0, 8 * w);
                for (int64_t r0 = 0; r0 < rows; r0 += ROWS) {
                    int64_t r1 = MIN(r0 + ROWS, rows);
                    for (int64_t r = r0; r < r1; r++)
                        for (int f = 0; f < 3; f++) {
                            int64_t i = wrap(r - T, ny);
                            double *to = SLOT(r) + f * W;
                            memcpy(to - T, EDGE(k, i, f), 8 * T);
                            memcpy(to, r - T >= ny ? top + (i * 3 + f) * W : field[f] + i * NX + j0, 8 * w);
                            memcpy(to + w, EDGE(k1, i, f) + T, 8 * T);
                        }
                    int ahead = 0, lines = (w / 8 + T) / T * 8;
                    for (int t = 1; t <= T; t++, ahead += lines)
                        for (int64_t r = MAX(r0, 2 * t); r < r1; r++) {
                            if (r + ROWS - T >= 0 && r + ROWS - T < ny)
                                for (int j = ahead; j < MIN(ahead + lines, w + 8); j += 8)
                                    UNROLL for (int f = 0; f < 3; f++)
                                        __builtin_prefetch(field[f] + (r + ROWS - T) * NX + j0 + j, 0, 2);
                            int64_t s = r - 2 * t;
                            update(SLOT(s), SLOT(s + 1), SLOT(s + 2), t - T, w + T - t, diff, sigma, dt);
                        }
                    for (int64_t i = MAX(r0 - 2 * T, 0); i < r1 - 2 * T; i++)
                        for (int f = 0; f < 3; f++) memcpy(field[f] + i * NX + j0, SLOT(i) + f * W, 8 * w);
                }
            }
        }
        free(ring);
#pragma omp for
        for (int f = 0; f < 3; f++) {
            double *u = field[f] - NX - 1;
            memcpy(u, u + ny * NX, 8 * NX);
            memcpy(u + (ny + 1) * NX, u + NX, 8 * NX);
            for (int64_t i = 0; i < NY; i++) u[i * NX] = u[i * NX + nx], u[i * NX + nx + 1] = u[i * NX + 1];
        }
    }
}
