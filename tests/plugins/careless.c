/* Factories that make one mistake on request, in the event whose first number is `at`. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include <vesper.h>

VSP_TABLE(sample, (int32_t, n));
VSP_TABLE(weight, (float, w));
VSP_TABLE(result, (float, x), (double, wide, 15));

enum {
    SOUND,
    READ_INPUT,
    READ_CONDITION,
    WRITE_OUTPUT,
    WRITE_ARRAY,
    WRITE_INPUT,
    ASK_EVENT,
    SKIP_ROW
};

VSP_KERNEL(careless, IN(sample, samples), CONDITION(weight, weights), OUT_LIKE(result, results, samples),
           PARAM(int, mistake, 0), PARAM(int, at, 0), PARAM(int64_t, index, 0))
{
    VSP_FOR_ROWS(i, samples) {
        int kind = samples.n[i] == at ? mistake : SOUND;
        float x = (float)samples.n[kind == READ_INPUT ? index : i] * weights.w[kind == READ_CONDITION ? index : 0];
        if (kind != SKIP_ROW)
            results.x[kind == WRITE_OUTPUT ? index : i] = kind == ASK_EVENT ? (float)vsp_count(samples, index) : x;
        for (int k = 0; k < 15; k++)
            results.wide[kind == WRITE_ARRAY ? index : i][k] = k;
        if (kind == WRITE_INPUT)
            ((VSP_GLOBAL volatile int32_t *)samples.n)[index] = 0;
    }
}

/* Emits n rows for each sample, and at `at` writes that far beside each new one. */
VSP_HOST_FACTORY(careless_emitter, IN_LIST(sample, samples), EMIT(weight, results), PARAM(int, at, 0),
                 PARAM(int64_t, beside, 0), PARAM(uint32_t, extra_rows, 0))
{
    VSP_IN(sample) last = samples.at[samples.count - 1];

    for (uint32_t i = 0; i < last.rows + extra_rows; i++) {
        for (int k = 0; k < last.n[i]; k++) {
            VSP_EMIT(row, results);
            results.w[row + (last.n[i] == at ? beside : 0)] = (float)k;
        }
    }
}

#ifndef VSP_DEVICE
static void own_handler(__attribute__((unused)) int number)
{
    _exit(77);
}

static void check_handler(void *expected)
{
    struct sigaction now;

    sigaction(SIGSEGV, NULL, &now);
    if (expected && now.sa_handler != own_handler)
        _exit(78);
}

static bool install_handler(vsp_setup *setup, __attribute__((unused)) vsp_error **error)
{
    if (vsp_param_integer(vsp_setup_params(setup), "handles")) {
        signal(SIGSEGV, own_handler);
        vsp_setup_keep(setup, setup, check_handler);
    }
    return true;
}
#endif

/* Faults outside any table, in a program that may have a handler of its own. */
VSP_HOST_FACTORY(crashing, IN(sample, samples), OUT_EVENT(weight, results), PARAM(bool, handles, false),
                 PARAM(bool, crashes, true), SETUP(install_handler))
{
    static const float constant = 1;

    results.w[0] = constant;
    if (crashes)
        *(volatile float *)&constant = 2;
}

/* Devices get one value wrong. */
VSP_KERNEL(two_faced, IN(sample, samples), OUT_LIKE(sample, results, samples), PARAM(int, at, -1))
{
    VSP_FOR_ROWS(i, samples) {
        results.n[i] = 2 * samples.n[i];
#ifdef VSP_DEVICE
        results.n[i] += samples.n[i] == at;
#endif
    }
}

VSP_TABLE(real_value, (double, x));
VSP_TABLE(drift, (double, wide), (float, single), (int32_t, n));

/* On a device its numbers are 3 and 1 units of the last place further from 0, where they lie between 1 and 2. */
VSP_KERNEL(drifting, IN(real_value, values), OUT_LIKE(drift, drifted, values), PARAM(bool, miscounts, false))
{
#ifdef VSP_DEVICE
    const int on_device = 1;
#else
    const int on_device = 0;
#endif
    VSP_FOR_ROWS(i, values) {
        const double x = values.x[i], away = on_device * ((x > 0) - (x < 0));
        drifted.wide[i] = x + 3 * away / 4503599627370496;
        drifted.single[i] = (float)(x + (x < 0 ? away / 8388608 : 0));
        drifted.n[i] = 1000 + (on_device && miscounts);
    }
}
