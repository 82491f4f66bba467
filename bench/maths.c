/* Prints a line for each maths function: its name, and the nanoseconds for a value in a loop that vectorises and in one
 * that doesn't, first of Vesper's function and then of the C library's. */
#include <stdio.h>
#include <time.h>
#include <vesper.h>

enum {
    COUNT = 1024,
    ROUNDS = 500
};

/* The C library has vector forms too, whose bits differ, and which it offers only under -ffast-math. */
#if defined __x86_64__ && !defined __clang__ && __GLIBC_PREREQ(2, 35)
#define WITH_LIBMVEC(name) __attribute__((simd("notinbranch"))) __typeof__(name) name; /* NOLINT */
#else
#define WITH_LIBMVEC(name)
#endif

static double nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

#define TIME(results, call)                                                                                            \
    do {                                                                                                               \
        const double start = nanoseconds();                                                                            \
        for (int round = 0; round < ROUNDS; round++) {                                                                 \
            for (int i = 0; i < COUNT; i++)                                                                            \
                (results)[i] = call;                                                                                   \
            __asm__ volatile("" : : "r"(results), "r"(x), "r"(y) : "memory");                                          \
        }                                                                                                              \
        printf(" %g", (nanoseconds() - start) / ROUNDS / COUNT);                                                       \
    } while (0)

/* Arguments are spread from `least` to 3, in no order. A volatile result keeps a loop from vectorising. */
#define BENCHMARK(real, name, least, ...)                                                                              \
    WITH_LIBMVEC(name)                                                                                                 \
    __attribute__((noinline)) static void time_##name(void)                                                            \
    {                                                                                                                  \
        static real x[COUNT], y[COUNT], together[COUNT];                                                               \
        static volatile real apart[COUNT];                                                                             \
        vsp_generator random = {.left = 0};                                                                            \
        for (int i = 0; i < COUNT; i++) {                                                                              \
            x[i] = (real)((least) + (3 - (least)) * vsp_random_double(&random));                                       \
            y[i] = (real)(6 * vsp_random_double(&random) - 3);                                                         \
        }                                                                                                              \
        printf(#name);                                                                                                 \
        TIME(together, name(__VA_ARGS__));                                                                             \
        TIME(apart, name(__VA_ARGS__));                                                                                \
        TIME(together, (name)(__VA_ARGS__));                                                                           \
        TIME(apart, (name)(__VA_ARGS__));                                                                              \
        printf("\n");                                                                                                  \
    }

BENCHMARK(double, sin, -3, x[i])
BENCHMARK(double, cos, -3, x[i])
BENCHMARK(double, sinh, -3, x[i])
BENCHMARK(double, exp, -3, x[i])
BENCHMARK(double, log, 0, x[i])
BENCHMARK(double, atan2, -3, x[i], y[i])
BENCHMARK(double, pow, 0, x[i], y[i])
BENCHMARK(float, sinf, -3, x[i])
BENCHMARK(float, expf, -3, x[i])

int main(void)
{
    time_sin();
    time_cos();
    time_sinh();
    time_exp();
    time_log();
    time_atan2();
    time_pow();
    time_sinf();
    time_expf();
    return 0;
}
