/* Plays a .tpx3 file several times, 2.5 s apart, so that its clocks wrap as a long run's do. The file must be under
 * 8 MiB and last no longer than that.
 *
 * Usage: replay-tpx3 COPIES <IN >OUT */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* A step of the board's clock is 409.6 us. */
enum {
    MOST_WORDS = 1 << 20,
    STEPS_PER_COPY = 6104
};

static uint64_t advance(uint64_t word, int shift, int bits, uint64_t by)
{
    uint64_t field = (((uint64_t)1 << bits) - 1) << shift;

    return (word & ~field) | ((word + (by << shift)) & field);
}

static void play(const uint64_t *in, uint64_t *out, size_t count, uint64_t steps)
{
    uint64_t beat = 0;

    for (size_t i = 0, header = 0; i < count; i++) {
        out[i] = in[i];
        if (i == header) {
            header += 1 + (in[i] >> 48) / 8;
        } else if (in[i] >> 60 == 0xb) {
            out[i] = advance(in[i], 0, 16, steps);
        } else if (in[i] >> 60 == 0x6) {
            out[i] = advance(in[i], 9, 35, steps << 17);
        } else if (in[i] >> 56 == 0x44) {
            beat = (in[i] >> 16 & 0xffffffff) + (steps << 14);
            out[i] = advance(in[i], 16, 32, steps << 14);
        } else if (in[i] >> 56 == 0x45) {
            out[i] = advance(in[i], 16, 16, beat >> 32);
        }
    }
}

int main(int count, char **arguments)
{
    static uint64_t in[MOST_WORDS], out[MOST_WORDS];
    size_t words = count == 2 ? fread(in, sizeof *in, MOST_WORDS, stdin) : 0;

    if (!words || words == MOST_WORDS) {
        fputs("Usage: replay-tpx3 COPIES <IN >OUT, with an IN of under 8 MiB\n", stderr);
        return 2;
    }
    for (uint64_t copy = 0; copy < strtoull(arguments[1], NULL, 10); copy++) {
        play(in, out, words, copy * STEPS_PER_COPY);
        if (fwrite(out, sizeof *out, words, stdout) != words)
            return 1;
    }
    return fclose(stdout) != 0;
}
