/* C's maths functions, with the same bits on every back end. docs/physics.md is the manual. */
#ifndef VESPER_MATHS_H
#define VESPER_MATHS_H

/* Each also has a form in float, whose name ends in f. */
/* clang-format off */
#define VSP_I_MATHS(of_one, of_two) \
    of_one(sin) of_one(cos) of_one(tan) of_one(asin) of_one(acos) of_one(atan) of_two(atan2) \
    of_one(sinh) of_one(cosh) of_one(tanh) of_one(asinh) of_one(acosh) of_one(atanh) \
    of_one(exp) of_one(exp2) of_one(expm1) of_one(log) of_one(log2) of_one(log10) of_one(log1p) \
    of_two(pow) of_two(hypot) of_one(cbrt) of_one(erf) of_one(erfc)
/* clang-format on */

/* The rest is for the CPU. Devices get theirs from the library. */
#ifndef VSP_DEVICE

#include <math.h>

#include <vesper/base.h>

#ifdef sin
#error "Vesper's maths functions are macros too. Include <tgmath.h> after <vesper.h>, and in no file that has kernels."
#endif

/* The back end's own function, as in vsp_builtin(sin, x). */
#define vsp_builtin(name, ...) vsp_i_builtin_##name(__VA_ARGS__)

/* The library has each function for whole vectors too, under the names of x86-64's vector ABI. So a loop vectorises
 * with a call in it, and the rare arguments that need more work cost the others nothing. */
#ifndef VSP_I_VECTORISED
#if defined __x86_64__ && !defined __clang__ && !defined __NVCOMPILER && !defined __CUDACC__
#define VSP_I_VECTORISED __attribute__((simd("notinbranch"), noplt))
#else
#define VSP_I_VECTORISED
#endif
#endif

#define VSP_I_DECLARE_MATHS(real, name, formals, actuals)                                                              \
    VSP_API VSP_I_VECTORISED __attribute__((const, nothrow)) real vsp_i_##name formals;                                \
    static inline real vsp_i_builtin_##name formals                                                                    \
    {                                                                                                                  \
        return name actuals;                                                                                           \
    }
#define VSP_I_DECLARE_OF_ONE(name)                                                                                     \
    VSP_I_DECLARE_MATHS(double, name, (double x), (x)) VSP_I_DECLARE_MATHS(float, name##f, (float x), (x))
#define VSP_I_DECLARE_OF_TWO(name)                                                                                     \
    VSP_I_DECLARE_MATHS(double, name, (double x, double y), (x, y))                                                    \
    VSP_I_DECLARE_MATHS(float, name##f, (float x, float y), (x, y))

VSP_BEGIN_DECLS
VSP_I_MATHS(VSP_I_DECLARE_OF_ONE, VSP_I_DECLARE_OF_TWO)
VSP_END_DECLS

/* A square costs one multiplication, and has the same bits. */
static inline __attribute__((always_inline)) double vsp_i_square_or_pow(double x, double y)
{
    return __builtin_constant_p(y) && y == 2 ? x * x : vsp_i_pow(x, y);
}

static inline __attribute__((always_inline)) float vsp_i_square_or_powf(float x, float y)
{
    return __builtin_constant_p(y) && y == 2 ? x * x : vsp_i_powf(x, y);
}

#ifdef __cplusplus
/* Other libraries have functions and methods of these names, so in C++ the macros below change nothing until
 * a file's first kernel or helper. From there std::sin() and other types' overloads reach their own functions through
 * the second template. C++ would also take a float's square root in float, where C and the devices use double. */
#define VSP_I_MATHS_CALL(name, function) vsp_i_call_##name
#pragma push_macro("VSP_I_MATHS_CALL")
#undef VSP_I_MATHS_CALL
#define VSP_I_MATHS_CALL(name, function) name
#define VSP_I_SWITCH_MATHS _Pragma("pop_macro(\"VSP_I_MATHS_CALL\")") _Pragma("push_macro(\"VSP_I_MATHS_CALL\")")
#define VSP_I_OVERLOAD(name, function)                                                                                 \
    template <class First, class... Rest>                                                                              \
    inline __attribute__((always_inline)) auto vsp_i_call_##name(First first, Rest... rest)                            \
        ->decltype(function(first, rest...))                                                                           \
    {                                                                                                                  \
        return function(first, rest...);                                                                               \
    }                                                                                                                  \
    namespace std                                                                                                      \
    {                                                                                                                  \
    template <class... Any> constexpr auto vsp_i_call_##name(Any... any) -> decltype(name(any...))                     \
    {                                                                                                                  \
        return name(any...);                                                                                           \
    }                                                                                                                  \
    }
#define VSP_I_OVERLOAD_BOTH(name) VSP_I_OVERLOAD(name, vsp_i_##name) VSP_I_OVERLOAD(name##f, vsp_i_##name##f)
extern "C++" {
VSP_I_MATHS(VSP_I_OVERLOAD_BOTH, VSP_I_OVERLOAD_BOTH)
VSP_I_OVERLOAD(sqrt, __builtin_sqrt)
}
#define sqrt(...) VSP_I_MATHS_CALL(sqrt, )(__VA_ARGS__)
#else
#define VSP_I_MATHS_CALL(name, function) function
#define VSP_I_SWITCH_MATHS
#endif

#define sin(...) VSP_I_MATHS_CALL(sin, vsp_i_sin)(__VA_ARGS__)
#define sinf(...) VSP_I_MATHS_CALL(sinf, vsp_i_sinf)(__VA_ARGS__)
#define cos(...) VSP_I_MATHS_CALL(cos, vsp_i_cos)(__VA_ARGS__)
#define cosf(...) VSP_I_MATHS_CALL(cosf, vsp_i_cosf)(__VA_ARGS__)
#define tan(...) VSP_I_MATHS_CALL(tan, vsp_i_tan)(__VA_ARGS__)
#define tanf(...) VSP_I_MATHS_CALL(tanf, vsp_i_tanf)(__VA_ARGS__)
#define asin(...) VSP_I_MATHS_CALL(asin, vsp_i_asin)(__VA_ARGS__)
#define asinf(...) VSP_I_MATHS_CALL(asinf, vsp_i_asinf)(__VA_ARGS__)
#define acos(...) VSP_I_MATHS_CALL(acos, vsp_i_acos)(__VA_ARGS__)
#define acosf(...) VSP_I_MATHS_CALL(acosf, vsp_i_acosf)(__VA_ARGS__)
#define atan(...) VSP_I_MATHS_CALL(atan, vsp_i_atan)(__VA_ARGS__)
#define atanf(...) VSP_I_MATHS_CALL(atanf, vsp_i_atanf)(__VA_ARGS__)
#define sinh(...) VSP_I_MATHS_CALL(sinh, vsp_i_sinh)(__VA_ARGS__)
#define sinhf(...) VSP_I_MATHS_CALL(sinhf, vsp_i_sinhf)(__VA_ARGS__)
#define cosh(...) VSP_I_MATHS_CALL(cosh, vsp_i_cosh)(__VA_ARGS__)
#define coshf(...) VSP_I_MATHS_CALL(coshf, vsp_i_coshf)(__VA_ARGS__)
#define tanh(...) VSP_I_MATHS_CALL(tanh, vsp_i_tanh)(__VA_ARGS__)
#define tanhf(...) VSP_I_MATHS_CALL(tanhf, vsp_i_tanhf)(__VA_ARGS__)
#define asinh(...) VSP_I_MATHS_CALL(asinh, vsp_i_asinh)(__VA_ARGS__)
#define asinhf(...) VSP_I_MATHS_CALL(asinhf, vsp_i_asinhf)(__VA_ARGS__)
#define acosh(...) VSP_I_MATHS_CALL(acosh, vsp_i_acosh)(__VA_ARGS__)
#define acoshf(...) VSP_I_MATHS_CALL(acoshf, vsp_i_acoshf)(__VA_ARGS__)
#define atanh(...) VSP_I_MATHS_CALL(atanh, vsp_i_atanh)(__VA_ARGS__)
#define atanhf(...) VSP_I_MATHS_CALL(atanhf, vsp_i_atanhf)(__VA_ARGS__)
#define exp(...) VSP_I_MATHS_CALL(exp, vsp_i_exp)(__VA_ARGS__)
#define expf(...) VSP_I_MATHS_CALL(expf, vsp_i_expf)(__VA_ARGS__)
#define exp2(...) VSP_I_MATHS_CALL(exp2, vsp_i_exp2)(__VA_ARGS__)
#define exp2f(...) VSP_I_MATHS_CALL(exp2f, vsp_i_exp2f)(__VA_ARGS__)
#define expm1(...) VSP_I_MATHS_CALL(expm1, vsp_i_expm1)(__VA_ARGS__)
#define expm1f(...) VSP_I_MATHS_CALL(expm1f, vsp_i_expm1f)(__VA_ARGS__)
#define log(...) VSP_I_MATHS_CALL(log, vsp_i_log)(__VA_ARGS__)
#define logf(...) VSP_I_MATHS_CALL(logf, vsp_i_logf)(__VA_ARGS__)
#define log2(...) VSP_I_MATHS_CALL(log2, vsp_i_log2)(__VA_ARGS__)
#define log2f(...) VSP_I_MATHS_CALL(log2f, vsp_i_log2f)(__VA_ARGS__)
#define log10(...) VSP_I_MATHS_CALL(log10, vsp_i_log10)(__VA_ARGS__)
#define log10f(...) VSP_I_MATHS_CALL(log10f, vsp_i_log10f)(__VA_ARGS__)
#define log1p(...) VSP_I_MATHS_CALL(log1p, vsp_i_log1p)(__VA_ARGS__)
#define log1pf(...) VSP_I_MATHS_CALL(log1pf, vsp_i_log1pf)(__VA_ARGS__)
#define cbrt(...) VSP_I_MATHS_CALL(cbrt, vsp_i_cbrt)(__VA_ARGS__)
#define cbrtf(...) VSP_I_MATHS_CALL(cbrtf, vsp_i_cbrtf)(__VA_ARGS__)
#define erf(...) VSP_I_MATHS_CALL(erf, vsp_i_erf)(__VA_ARGS__)
#define erff(...) VSP_I_MATHS_CALL(erff, vsp_i_erff)(__VA_ARGS__)
#define erfc(...) VSP_I_MATHS_CALL(erfc, vsp_i_erfc)(__VA_ARGS__)
#define erfcf(...) VSP_I_MATHS_CALL(erfcf, vsp_i_erfcf)(__VA_ARGS__)
#define atan2(...) VSP_I_MATHS_CALL(atan2, vsp_i_atan2)(__VA_ARGS__)
#define atan2f(...) VSP_I_MATHS_CALL(atan2f, vsp_i_atan2f)(__VA_ARGS__)
#define hypot(...) VSP_I_MATHS_CALL(hypot, vsp_i_hypot)(__VA_ARGS__)
#define hypotf(...) VSP_I_MATHS_CALL(hypotf, vsp_i_hypotf)(__VA_ARGS__)
#define pow(...) VSP_I_MATHS_CALL(pow, vsp_i_square_or_pow)(__VA_ARGS__)
#define powf(...) VSP_I_MATHS_CALL(powf, vsp_i_square_or_powf)(__VA_ARGS__)

#endif
#endif
