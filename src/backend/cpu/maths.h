/* Defines the functions of vesper/maths.h in one type, which the including file chooses with:
 *
 *   CONSTANTS           the header of that type in kernels/
 *   EXPORTED(name)      the function's name in that type
 *   LANES_16, _32, _64  how many numbers fit into vectors of that many bytes
 *   PACKED(intrinsic)   an intrinsic's name in that type
 */

/* No exception is ever trapped, so a choice between two results may compute both. */
#ifndef __clang__
#pragma GCC optimize("O3", "no-trapping-math", "no-math-errno", "fp-contract=off")
#endif

/* The variants below take the place of those that the compiler would make. */
#define VSP_I_VECTORISED
#include <string.h>
#include <vesper/kernel.h>

#define VSP_I_SELDOM static __attribute__((noinline))
#define VSP_CONSTANT static const

#include CONSTANTS

#include "backend/kernels/maths_parts.h"

#include "backend/kernels/maths.h"

#ifdef __x86_64__
#include <immintrin.h>

typedef real_t vector_16 __attribute__((vector_size(16)));
typedef real_t vector_32 __attribute__((vector_size(32)));
typedef real_t vector_64 __attribute__((vector_size(64)));

#define HAS_NAN_32(x) PACKED(_mm256_movemask)(PACKED(_mm256_cmp)(x, x, _CMP_UNORD_Q))
#define HAS_NAN_64(x) VSP_I_JOIN(PACKED(_mm512_cmp), _mask)(x, x, _CMP_UNORD_Q)

/* The vector ABI names a variant by its instruction set, its lanes, and a "v" for each argument. */
#define VARIANT_NAME(name, set, bytes, arguments)                                                                      \
    VSP_I_JOIN(VSP_I_JOIN(_ZGV##set##N, LANES_##bytes), VSP_I_JOIN(arguments##_, EXPORTED(name)))

/* The first loop becomes straight vector code. */
#define VARIANT(name, set, instructions, bytes, arguments)                                                             \
    __attribute__((target(instructions), noinline, cold)) static vector_##bytes mend_##name##_##set(                   \
        vector_##bytes usual, FORMALS_##arguments(vector_##bytes))                                                     \
    {                                                                                                                  \
        for (int i = 0; i < LANES_##bytes; i++)                                                                        \
            usual[i] = usual[i] == usual[i] ? usual[i] : EXPORTED(name)(ACTUALS_##arguments([i]));                     \
        return usual;                                                                                                  \
    }                                                                                                                  \
    VSP_API __attribute__((target(instructions))) vector_##bytes VARIANT_NAME(name, set, bytes, arguments)(            \
        FORMALS_##arguments(vector_##bytes))                                                                           \
    {                                                                                                                  \
        real_t results[LANES_##bytes];                                                                                 \
        vector_##bytes usual;                                                                                          \
        _Pragma("GCC unroll 1") for (int i = 0; i < LANES_##bytes; i++) results[i] =                                   \
            real_usual_##name(ACTUALS_##arguments([i]));                                                               \
        memcpy(&usual, results, sizeof usual);                                                                         \
        return HAS_NAN_##bytes(usual) ? mend_##name##_##set(usual, ACTUALS_##arguments()) : usual;                     \
    }

/* Processors without AVX2 get no more than they need: a call for each lane. */
#define PLAIN_VARIANT(name, set, instructions, bytes, arguments)                                                       \
    VSP_API __attribute__((target(instructions))) vector_##bytes VARIANT_NAME(name, set, bytes, arguments)(            \
        FORMALS_##arguments(vector_##bytes))                                                                           \
    {                                                                                                                  \
        _Pragma("GCC unroll 1") for (int i = 0; i < LANES_##bytes; i++) x[i] =                                         \
            EXPORTED(name)(ACTUALS_##arguments([i]));                                                                  \
        return x;                                                                                                      \
    }

#define VARIANTS(name, arguments)                                                                                      \
    PLAIN_VARIANT(name, b, "sse2", 16, arguments)                                                                      \
    PLAIN_VARIANT(name, c, "avx", 32, arguments)                                                                       \
    VARIANT(name, d, "avx2", 32, arguments)                                                                            \
    VARIANT(name, e, "avx512f", 64, arguments)
#else
#define VARIANTS(name, arguments)
#endif

#define FORMALS_v(type) type x
#define FORMALS_vv(type) type x, type y
#define ACTUALS_v(lane) x lane
#define ACTUALS_vv(lane) x lane, y lane

#define DEFINE(name, arguments)                                                                                        \
    __attribute__((noinline)) real_t EXPORTED(name)(FORMALS_##arguments(real_t))                                       \
    {                                                                                                                  \
        return real_##name(ACTUALS_##arguments());                                                                     \
    }                                                                                                                  \
    VARIANTS(name, arguments)
#define DEFINE_OF_ONE(name) DEFINE(name, v)
#define DEFINE_OF_TWO(name) DEFINE(name, vv)

VSP_I_MATHS(DEFINE_OF_ONE, DEFINE_OF_TWO)
