/* What NVRTC has built in, for a kernel that the host's C++ compiler compiles. A kernel that uses more doesn't compile.
 */
extern "C" {
#include "kernel_interface.h"
}

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1

/* nvrtc.c looks for the two marks in the preprocessed text. A module's thread-local block is its static shared memory.
 */
#define __global__ STAND_IN_GLOBAL
#define __shared__ STAND_IN_SHARED
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define STAND_IN_UNCHECKED static __attribute__((no_sanitize_thread, noinline, unused))

typedef decltype(sizeof 0) size_t;
typedef stand_in_index uint3;
struct dim3 : uint3 {
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : uint3{x, y, z}
    {
    }
    dim3(uint3 index) : uint3(index)
    {
    }
};

#define threadIdx stand_in_place(STAND_IN_THREAD)
#define blockIdx stand_in_place(STAND_IN_BLOCK)
#define blockDim stand_in_place(STAND_IN_THREADS)
#define gridDim stand_in_place(STAND_IN_BLOCKS)
static const int warpSize = 32;

extern "C" {
__attribute__((visibility("default"), aligned(16))) char stand_in_dynamic_shared[227 * 1024];
}

#define __syncthreads() ((void)stand_in_barrier(__COUNTER__, 0))
#define __syncthreads_count(vote) stand_in_barrier(__COUNTER__, vote)
#define __syncthreads_or(vote) (stand_in_barrier(__COUNTER__, vote) != 0)
#define __syncthreads_and(vote) (stand_in_barrier(__COUNTER__, !(vote)) == 0)
#define __threadfence() __asm__ volatile("" ::: "memory")
#define __threadfence_block() __threadfence()
#define __trap() stand_in_trap()
#define __nanosleep(ns) stand_in_sleep()

/* Guide, "Warp Shuffle Functions": a lane that would read past an end of its warp gets its own value. */
template <typename T> static inline T __shfl_sync(unsigned mask, T value, int lane)
{
    static_assert((T)1 / 2 == 0, "the stand-in shuffles only integers");
    return (T)stand_in_warp(STAND_IN_SHUFFLE, mask, value, lane & 31);
}
template <typename T> static inline T __shfl_up_sync(unsigned mask, T value, unsigned by)
{
    unsigned lane = stand_in_lane();
    return __shfl_sync(mask, value, lane < by ? lane : lane - by);
}
template <typename T> static inline T __shfl_down_sync(unsigned mask, T value, unsigned by)
{
    unsigned lane = stand_in_lane();
    return __shfl_sync(mask, value, lane + by > 31 ? lane : lane + by);
}
#define __shfl_xor_sync(mask, value, bits) __shfl_sync(mask, value, stand_in_lane() ^ (bits))
#define __ballot_sync(mask, vote) ((unsigned)stand_in_warp(STAND_IN_BALLOT, mask, (vote) != 0, 0))
#define __any_sync(mask, vote) (__ballot_sync(mask, vote) != 0)
#define __all_sync(mask, vote) (__ballot_sync(mask, !(vote)) == 0)

/* One thread runs at a time on a device, so an update is atomic as it is. */
#define STAND_IN_ATOMIC(name, T, result)                                                                               \
    STAND_IN_UNCHECKED T name(T *address, T value)                                                                     \
    {                                                                                                                  \
        stand_in_atomic(address, sizeof(T));                                                                           \
        T old = *address;                                                                                              \
        *address = result;                                                                                             \
        return old;                                                                                                    \
    }
#define STAND_IN_ORDERED_ATOMICS(T)                                                                                    \
    STAND_IN_ATOMIC(atomicMin, T, value < old ? value : old)                                                           \
    STAND_IN_ATOMIC(atomicMax, T, value > old ? value : old)
#define STAND_IN_INTEGER_ATOMICS(T)                                                                                    \
    STAND_IN_ORDERED_ATOMICS(T)                                                                                        \
    STAND_IN_ATOMIC(atomicAdd, T, (T)((unsigned long long)old + value))                                                \
    STAND_IN_ATOMIC(atomicSub, T, (T)((unsigned long long)old - value))                                                \
    STAND_IN_ATOMIC(atomicExch, T, value)                                                                              \
    STAND_IN_ATOMIC(atomicAnd, T, old &value)                                                                          \
    STAND_IN_ATOMIC(atomicOr, T, old | value)                                                                          \
    STAND_IN_ATOMIC(atomicXor, T, old ^ value)                                                                         \
    STAND_IN_UNCHECKED T atomicCAS(T *address, T expected, T value)                                                    \
    {                                                                                                                  \
        stand_in_atomic(address, sizeof(T));                                                                           \
        T old = *address;                                                                                              \
        *address = old == expected ? value : old;                                                                      \
        return old;                                                                                                    \
    }
STAND_IN_INTEGER_ATOMICS(int)
STAND_IN_INTEGER_ATOMICS(unsigned)
STAND_IN_INTEGER_ATOMICS(unsigned long long)
STAND_IN_ORDERED_ATOMICS(long long)
STAND_IN_ATOMIC(atomicAdd, float, old + value)
STAND_IN_ATOMIC(atomicAdd, double, old + value)
STAND_IN_ATOMIC(atomicExch, float, value)

/* The compiler checks no call of the C library. */
static inline void *stand_in_memcpy(void *to, const void *from, size_t size)
{
    stand_in_access(from, size, 0);
    stand_in_access(to, size, 1);
    return __builtin_memcpy(to, from, size);
}
static inline void *stand_in_memset(void *to, int value, size_t size)
{
    stand_in_access(to, size, 1);
    return __builtin_memset(to, value, size);
}
#define memcpy stand_in_memcpy
#define memset stand_in_memset
extern "C" int printf(const char *format, ...);

#define STAND_IN_FUNCTION(T, name, parameters, result)                                                                 \
    static inline T name parameters                                                                                    \
    {                                                                                                                  \
        return result;                                                                                                 \
    }
STAND_IN_FUNCTION(float, __int_as_float, (int a), __builtin_bit_cast(float, a))
STAND_IN_FUNCTION(float, __uint_as_float, (unsigned a), __builtin_bit_cast(float, a))
STAND_IN_FUNCTION(int, __float_as_int, (float a), __builtin_bit_cast(int, a))
STAND_IN_FUNCTION(unsigned, __float_as_uint, (float a), __builtin_bit_cast(unsigned, a))
STAND_IN_FUNCTION(double, __longlong_as_double, (long long a), __builtin_bit_cast(double, a))
STAND_IN_FUNCTION(long long, __double_as_longlong, (double a), __builtin_bit_cast(long long, a))
STAND_IN_FUNCTION(int, __popc, (unsigned a), __builtin_popcount(a))
STAND_IN_FUNCTION(int, __popcll, (unsigned long long a), __builtin_popcountll(a))
STAND_IN_FUNCTION(int, __clz, (int a), a ? __builtin_clz(a) : 32)
STAND_IN_FUNCTION(int, __clzll, (long long a), a ? __builtin_clzll(a) : 64)
STAND_IN_FUNCTION(int, __ffs, (int a), __builtin_ffs(a))
STAND_IN_FUNCTION(int, __ffsll, (long long a), __builtin_ffsll(a))
STAND_IN_FUNCTION(unsigned, __umulhi, (unsigned a, unsigned b), (unsigned long long)a *b >> 32)
STAND_IN_FUNCTION(unsigned long long, __umul64hi, (unsigned long long a, unsigned long long b),
                  (unsigned __int128)a *b >> 64)
STAND_IN_FUNCTION(int, abs, (int a), a < 0 ? -a : a)
STAND_IN_FUNCTION(long, abs, (long a), a < 0 ? -a : a)
STAND_IN_FUNCTION(long long, abs, (long long a), a < 0 ? -a : a)

template <typename A, typename B>
STAND_IN_FUNCTION(auto, min, (A a, B b), b < a ? b : a)
template <typename A, typename B>
STAND_IN_FUNCTION(auto, max, (A a, B b), a < b ? b : a)
template <typename T>
STAND_IN_FUNCTION(bool, isnan, (T a), __builtin_isnan(a))
template <typename T>
STAND_IN_FUNCTION(bool, isinf, (T a), __builtin_isinf(a))
template <typename T>
STAND_IN_FUNCTION(bool, isfinite, (T a), __builtin_isfinite(a))
template <typename T>
STAND_IN_FUNCTION(bool, signbit, (T a), __builtin_signbit(a))

/* Guide, "Mathematical Functions": most may be off in their last place or more. So that no test can rely on the host's
 * digits, the last bit is turned over here, unless the result is a round number. */
STAND_IN_FUNCTION(float, stand_in_inexact, (float a),
                  __float_as_int(a) & 0xFE ? __int_as_float(__float_as_int(a) ^ 1) : a)
    STAND_IN_FUNCTION(double, stand_in_inexact, (double a),
                      __double_as_longlong(a) & 0xFE ? __longlong_as_double(__double_as_longlong(a) ^ 1) : a)

#define STAND_IN_OF_1(T) (T a)
#define STAND_IN_OF_2(T) (T a, T b)
#define STAND_IN_OF_3(T) (T a, T b, T c)
#define STAND_IN_OF_INT(T) (T a, int b)
#define STAND_IN_OF_INT_POINTER(T) (T a, int *b)
#define STAND_IN_OF_POINTER(T) (T a, T * b)
/* In a namespace, where the compiler doesn't take them for the C library's own. */
#define STAND_IN_MATHS(name, rounding, of, ...)                                                                        \
    inline namespace stand_in_maths                                                                                    \
    {                                                                                                                  \
    STAND_IN_FUNCTION(double, name, of(double), rounding(__builtin_##name(__VA_ARGS__)))                               \
    STAND_IN_FUNCTION(float, name, of(float), rounding(__builtin_##name##f(__VA_ARGS__)))                              \
    STAND_IN_FUNCTION(float, name##f, of(float), rounding(__builtin_##name##f(__VA_ARGS__)))                           \
    }
#define STAND_IN_EXACT_1(name) STAND_IN_MATHS(name, , STAND_IN_OF_1, a)
#define STAND_IN_EXACT_2(name) STAND_IN_MATHS(name, , STAND_IN_OF_2, a, b)
#define STAND_IN_INEXACT_1(name) STAND_IN_MATHS(name, stand_in_inexact, STAND_IN_OF_1, a)
#define STAND_IN_INEXACT_2(name) STAND_IN_MATHS(name, stand_in_inexact, STAND_IN_OF_2, a, b)

    /* clang-format off */
STAND_IN_EXACT_1(ceil) STAND_IN_EXACT_1(fabs) STAND_IN_EXACT_1(floor) STAND_IN_EXACT_1(logb) STAND_IN_EXACT_1(rint)
STAND_IN_EXACT_1(round) STAND_IN_EXACT_1(sqrt) STAND_IN_EXACT_1(trunc)
STAND_IN_EXACT_2(copysign) STAND_IN_EXACT_2(fdim) STAND_IN_EXACT_2(fmax) STAND_IN_EXACT_2(fmin) STAND_IN_EXACT_2(fmod)
STAND_IN_EXACT_2(nextafter) STAND_IN_EXACT_2(remainder)
STAND_IN_INEXACT_1(acos) STAND_IN_INEXACT_1(acosh) STAND_IN_INEXACT_1(asin) STAND_IN_INEXACT_1(asinh)
STAND_IN_INEXACT_1(atan) STAND_IN_INEXACT_1(atanh) STAND_IN_INEXACT_1(cbrt) STAND_IN_INEXACT_1(cos)
STAND_IN_INEXACT_1(cosh) STAND_IN_INEXACT_1(erf) STAND_IN_INEXACT_1(erfc) STAND_IN_INEXACT_1(exp)
STAND_IN_INEXACT_1(exp2) STAND_IN_INEXACT_1(expm1) STAND_IN_INEXACT_1(lgamma) STAND_IN_INEXACT_1(log)
STAND_IN_INEXACT_1(log10) STAND_IN_INEXACT_1(log1p) STAND_IN_INEXACT_1(log2) STAND_IN_INEXACT_1(sin)
STAND_IN_INEXACT_1(sinh) STAND_IN_INEXACT_1(tan) STAND_IN_INEXACT_1(tanh) STAND_IN_INEXACT_1(tgamma)
STAND_IN_INEXACT_2(atan2) STAND_IN_INEXACT_2(hypot) STAND_IN_INEXACT_2(pow)
STAND_IN_MATHS(fma, , STAND_IN_OF_3, a, b, c)
STAND_IN_MATHS(ldexp, , STAND_IN_OF_INT, a, b)
STAND_IN_MATHS(frexp, , STAND_IN_OF_INT_POINTER, a, b)
STAND_IN_MATHS(modf, , STAND_IN_OF_POINTER, a, b)
    /* clang-format on */

    /* The way in to a kernel. The arguments lie where the kernel itself may not read. */
    template <typename Function, Function *kernel>
    struct stand_in_entry;
template <typename... Parameters, void (*kernel)(Parameters...)> struct stand_in_entry<void(Parameters...), kernel> {
    static constexpr unsigned sizes[] = {sizeof(Parameters)..., 0}, alignments[] = {alignof(Parameters)..., 0};

    template <size_t... index> struct numbered {
        __attribute__((no_sanitize_thread)) static void call(void *const *arguments)
        {
            kernel(*(Parameters *)arguments[index]...);
        }
    };
    static constexpr stand_in_kernel facts = {numbered<__integer_pack(sizeof...(Parameters))...>::call,
                                              sizeof...(Parameters), sizes, alignments};
};
