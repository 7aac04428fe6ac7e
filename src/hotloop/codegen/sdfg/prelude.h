#ifndef HOTLOOP_PRELUDE
#define HOTLOOP_PRELUDE
#include <cstddef>
#include <cstdlib>
#include <omp.h>
#ifdef __linux__
#include <sys/mman.h>
#endif
// DaCe's default flags drop the sign of zero, turn 0 * NaN into 0 and divide by multiplying with a reciprocal.
// Fusing a product into a difference would also make sqrt(a * a - b * b) NaN where a equals b.
#ifdef __clang__
#pragma float_control(precise, on)
#pragma clang fp contract(off)
#else
#pragma GCC optimize("signed-zeros", "no-reciprocal-math", "fp-contract=off", "no-math-errno", "no-trapping-math")
#endif
// GCC 12 would fuse some products into a difference all the same.
#if __GNUC__ == 12
#define hotloop_rounded __builtin_assoc_barrier
#else
#define hotloop_rounded
#endif

// g++ inlines no floating-point code from before that pragma, so these overloads stand in for DaCe's.
template <class A, class B> inline std::common_type_t<A, B> min(const A& a, const B& b) { return a < b ? a : b; }
template <class A, class B> inline std::common_type_t<A, B> max(const A& a, const B& b) { return a > b ? a : b; }
#define HOTLOOP_MATH(T, F, name) inline T name(T x) { return __builtin_##name##F(x); }
#define HOTLOOP_FLOOR(T, F, B) \
    inline T py_floor(T a, B b) { return __builtin_floor##F(a / T(b)); } \
    inline T py_mod(T a, B b) { return a - py_floor(a, b) * T(b); }
#define HOTLOOP_OPERATOR(T, op) \
    inline cmplx<T> operator op(cmplx<T> a, cmplx<T> b) { return hotloop_box(hotloop_unbox(a) op hotloop_unbox(b)); } \
    inline cmplx<T> operator op(cmplx<T> a, T b) { return hotloop_box(hotloop_unbox(a) op b); }
#define HOTLOOP_OVERLOADS(T, F, C) \
    inline cmplx<T> hotloop_box(__complex__ T z) { \
        cmplx<T> boxed = {}; \
        reinterpret_cast<T*>(&boxed)[0] = __real__ z, reinterpret_cast<T*>(&boxed)[1] = __imag__ z; \
        return boxed; \
    } \
    inline __complex__ T hotloop_unbox(cmplx<T> z) { \
        __complex__ T plain = {reinterpret_cast<T*>(&z)[0], reinterpret_cast<T*>(&z)[1]}; \
        return plain; \
    } \
    HOTLOOP_OPERATOR(T, +) HOTLOOP_OPERATOR(T, -) HOTLOOP_OPERATOR(T, *) HOTLOOP_OPERATOR(T, /) \
    inline bool operator==(cmplx<T> a, cmplx<T> b) { return hotloop_unbox(a) == hotloop_unbox(b); } \
    inline cmplx<T> conj(cmplx<T> z) { return hotloop_box(~hotloop_unbox(z)); } \
    inline T real(cmplx<T> z) { return __real__ hotloop_unbox(z); } \
    inline T imag(cmplx<T> z) { return __imag__ hotloop_unbox(z); } \
    HOTLOOP_FLOOR(T, F, T) HOTLOOP_FLOOR(T, F, int) HOTLOOP_FLOOR(T, F, long) \
    template <> inline bool isnan<T>(const T& x) { return __builtin_isnan(x); } \
    template <> inline bool isinf<T>(const T& x) { return __builtin_isinf(x); } \
    template <> inline bool isfinite<T>(const T& x) { return __builtin_isfinite(x); } \
    template <> inline bool signbit<T>(const T& x) { return __builtin_copysign##F(1, x) < 0; } \
    inline T hotloop_abs(T x) { return __builtin_fabs##F(x); } \
    inline T hotloop_abs(cmplx<T> z) { return hotloop_size(real(z), imag(z)); } \
    inline T reciprocal(T x) { return 1 / x; } \
    inline T sign_numpy_2(T x) { return T((0 < x) - (x < 0)); } \
    inline T heaviside(T x, T zero) { return x < 0 ? 0 : x > 0 ? 1 : zero; } \
    inline T deg2rad(T x) { return x * M_PI / T(180); } \
    inline T rad2deg(T x) { return x * T(180) / M_PI; } \
    namespace dace { \
    inline cmplx<T> hotloop_##C(T re = 0, T im = 0) { __complex__ T z = {re, im}; return hotloop_box(z); } \
    template <class U> inline cmplx<T> hotloop_##C(cmplx<U> z) { return hotloop_##C(real(z), imag(z)); } \
    namespace math { \
    HOTLOOP_MATH(T, F, exp) HOTLOOP_MATH(T, F, log) HOTLOOP_MATH(T, F, sqrt) HOTLOOP_MATH(T, F, erf) \
    HOTLOOP_MATH(T, F, sin) HOTLOOP_MATH(T, F, cos) HOTLOOP_MATH(T, F, tan) HOTLOOP_MATH(T, F, tanh) \
    inline T pow(T x, T y) { return __builtin_pow##F(x, y); } \
    inline T ipow(T x, unsigned n) { T y = 1; while (n--) y *= x; return y; } \
    inline cmplx<T> ipow(cmplx<T> x, unsigned n) { auto y = n ? x : hotloop_##C(1); for (; n > 1; --n) y = ::operator*(y, x); return y; } \
    } }
template <class T> inline auto hotloop_abs(const T& x) { return abs(x); }
// Unlike the library's, it can run in SIMD. Powers of two keep the squares in range.
inline double hotloop_size(double a, double b) {
    double x = __builtin_fabs(a), y = __builtin_fabs(b), sum = x + y;
    double down = sum > 0x1p500 ? 0x1p-600 : 1, scale = sum < 0x1p-500 ? 0x1p600 : down;
    double up = sum > 0x1p500 ? 0x1p600 : 1, back = sum < 0x1p-500 ? 0x1p-600 : up;
    double size = __builtin_sqrt(x * scale * (x * scale) + y * scale * (y * scale)) * back;
    return (x == __builtin_inf()) | (y == __builtin_inf()) ? __builtin_inf() : size;
}
HOTLOOP_OVERLOADS(float, f, complex64)
HOTLOOP_OVERLOADS(double, , complex128)
#define complex64(...) hotloop_complex64(__VA_ARGS__)
#define complex128(...) hotloop_complex128(__VA_ARGS__)

// DaCe divides signed integers by calling the C library, also where the divisor is a constant.
#define HOTLOOP_DIVIDE(A, B) \
    inline auto py_floor(A a, B b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); } \
    inline auto py_mod(A a, B b) { auto rest = a % b; return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest; }
#define HOTLOOP_DIVIDEND(A) HOTLOOP_DIVIDE(A, int) HOTLOOP_DIVIDE(A, long) HOTLOOP_DIVIDE(A, long long)
HOTLOOP_DIVIDEND(int) HOTLOOP_DIVIDEND(long) HOTLOOP_DIVIDEND(long long)

// The steps of reductions, whose order a schedule may change.
template <class A, class B> inline std::common_type_t<A, B> hotloop_min(A a, B b) { return a != a ? a : min(a, b); }
template <class A, class B> inline std::common_type_t<A, B> hotloop_max(A a, B b) { return a != a ? a : max(a, b); }
#if defined(__FMA__) || defined(__FP_FAST_FMA)
inline float hotloop_fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double hotloop_fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
#else
template <class T> inline T hotloop_fma(T a, T b, T c) { return a * b + c; }
#endif

// A temporary belongs to the call that took it. Each place that allocates one keeps the last block that came
// back, so that the next call takes no page faults.
namespace dace { namespace {
struct alignas(64) HotloopBlock { HotloopBlock** home; std::size_t bytes; };
struct HotloopSpare {
    HotloopBlock* block;
    ~HotloopSpare() { std::free(__atomic_exchange_n(&block, nullptr, __ATOMIC_ACQ_REL)); }
};
__attribute__((malloc, noinline, assume_aligned(64))) inline void* hotloop_take(HotloopSpare& spare, std::ptrdiff_t count, std::size_t size) {
    if (count < 0) count = 0;  // As for x[2:] of one element.
    if (std::size_t(count) > PTRDIFF_MAX / size) throw std::bad_alloc();
    HotloopBlock** home = omp_in_parallel() ? nullptr : &spare.block;
    HotloopBlock* block = home ? __atomic_exchange_n(home, nullptr, __ATOMIC_ACQ_REL) : nullptr;
    std::size_t bytes = (count * size + 63) / 64 * 64;
    if (!block || block->bytes < bytes) {
        std::free(block);
        if (!(block = static_cast<HotloopBlock*>(std::aligned_alloc(64, 64 + bytes)))) throw std::bad_alloc();
        *block = {home, bytes};
#ifdef __linux__
        if (bytes >= 1 << 22) madvise((void*)((std::uintptr_t(block) | 4095) + 1), bytes - 4096, MADV_HUGEPAGE);
#endif
    }
    return block + 1;
}
template <int place> struct HotloopScratch {
    static inline HotloopSpare spare;
    template <class T> static T* take(std::ptrdiff_t count, std::size_t) { return static_cast<T*>(hotloop_take(spare, count, sizeof(T))); }
};
__attribute__((noinline)) inline void hotloop_release(void* array, std::size_t) {
    HotloopBlock* block = static_cast<HotloopBlock*>(array) - 1;
    std::free(block->home ? __atomic_exchange_n(block->home, block, __ATOMIC_ACQ_REL) : block);
}
} }
#define aligned_new_array HotloopScratch<__COUNTER__>::take
#define aligned_delete_array hotloop_release
#endif  // HOTLOOP_PRELUDE
