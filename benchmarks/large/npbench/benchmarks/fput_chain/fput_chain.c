// Overlapped tiles, one piece of the chain per lane, with skewed time blocks inside a tile.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#ifdef __AVX512F__
#define VL 8
#else
#define VL 4
#endif
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define UNROLL _Pragma("GCC unroll 16")
typedef double vec __attribute__((vector_size(8 * VL), aligned(8)));

enum { PIECE = 4000, DEPTH = 128, BLOCK = 160, TILE = PIECE * VL };
typedef struct { vec x, v, m; } site;

static void advance(site *s, int width, int depth, double beta, double dt) {
    vec carry[DEPTH] = {0};
    for (int b = 0; b < width + depth; b += BLOCK)
        for (int t = 0; t < depth; t++) {
            int lo = MAX(b - t, t), hi = MIN(b + BLOCK - t, width - 1 - t);
            if (lo >= hi) continue;
            vec left = carry[t], x = s[lo].x;
#pragma GCC unroll 4
            for (site *p = s + lo; p < s + hi; p++) {
                vec next = p[1].x, d = next - x, right = d + beta * d * d * d;
                vec v = p->v + dt * (right - left) / p->m;
                p->v = v;
                p->x = x + dt * v;
                left = right;
                x = next;
            }
            carry[t] = left;
        }
}

void run(int64_t steps, double *x, double *v, const double *mass, double beta, double dt, int64_t N) {
    int64_t tiles = (N + TILE - 1) / TILE;
    // Old x and v on both sides of each tile's start.
    double (*edge)[2 * DEPTH][2] = malloc((tiles + 1) * sizeof *edge);
#pragma omp parallel
    {
        site *s = aligned_alloc(64, (PIECE + 2 * DEPTH) * sizeof *s);
        for (int64_t t = 0; t < steps; t += DEPTH) {
            int T = MIN(DEPTH, steps - t);
#pragma omp for
            for (int64_t k = 0; k <= tiles; k++)
                for (int j = 0; j < 2 * T; j++) {
                    int64_t i = k * TILE - T + j;
                    if (i >= 0 && i < N) edge[k][j][0] = x[i], edge[k][j][1] = v[i];
                }
#pragma omp for schedule(dynamic)
            for (int64_t k = 0; k < tiles; k++) {
                int64_t lo = k * TILE, hi = lo + TILE;
                for (int j = 0; j < PIECE + 2 * T; j++)
                    UNROLL for (int l = 0; l < VL; l++) {
                        int64_t i = lo + l * PIECE - T + j;
                        double xi, vi, mi;
                        // An infinite mass at rest is a fixed end.
                        if (i <= 0 || i >= N - 1) xi = x[i <= 0 ? 0 : N - 1], vi = 0, mi = INFINITY;
                        else if (i >= lo && i < hi) xi = x[i], vi = v[i], mi = mass[i];
                        else {
                            double *e = i < lo ? edge[k][i - lo + T] : edge[k + 1][i - hi + T];
                            xi = e[0], vi = e[1], mi = mass[i];
                        }
                        s[j].x[l] = xi, s[j].v[l] = vi, s[j].m[l] = mi;
                    }
                advance(s, PIECE + 2 * T, T, beta, dt);
                for (int j = 0; j < PIECE; j++)
                    UNROLL for (int l = 0; l < VL; l++) {
                        int64_t i = lo + l * PIECE + j;
                        if (i > 0 && i < N - 1) x[i] = s[T + j].x[l], v[i] = s[T + j].v[l];
                    }
            }
        }
        free(s);
    }
    free(edge);
}
