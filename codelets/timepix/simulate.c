/* vesper-timepix-simulate: writes a .tpx3 file of particles and noise, and the truth about the particles. */
#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "timepix.h"

enum {
    CHUNK_WORDS = 400,
    MOST_CHIPS = 4,
    CELLS = TPX_SIDE / 8
};

/* As examples/timepix/timewalk.csv has them. */
static const double walk_a_ns = 750, walk_b = 4, walk_anchor = 80;
static const double frame_ns = 1e7, latest_ns = 4e5, quiet_ns = 1000;

/* A cluster of n hits has the first n of these, so that it passes the example's cuts. */
static const int spots[][2] = {{0, 0}, {1, 0}, {0, 1}, {1, 1}, {-1, 0}, {-1, 1}, {0, -1}, {1, -1}, {-1, -1}};

static int seed = 1, chips = 1, flash_hits;
static double seconds = 2.5, rate = 20000, trigger_hz = 20, flash_ns = 100, start_seconds;
static gboolean no_heartbeats, has_beam;
static char *truth_path;

static const GOptionEntry options[] = {
    {"seed", 0, 0, G_OPTION_ARG_INT, &seed, "The same seed gives the same file (1)", "N"},
    {"seconds", 0, 0, G_OPTION_ARG_DOUBLE, &seconds, "The run's length (2.5)", "S"},
    {"rate", 0, 0, G_OPTION_ARG_DOUBLE, &rate, "Particles a second (20000)", "N"},
    {"trigger-hz", 0, 0, G_OPTION_ARG_DOUBLE, &trigger_hz, "Triggers a second, or 0 (20)", "N"},
    {"flash", 0, 0, G_OPTION_ARG_INT, &flash_hits, "Hits on random pixels after each trigger (0)", "N"},
    {"flash-ns", 0, 0, G_OPTION_ARG_DOUBLE, &flash_ns, "How long they take to come, before time walk (100)", "NS"},
    {"beam", 0, 0, G_OPTION_ARG_NONE, &has_beam, "Keep only the particles of a pulsed, round beam", NULL},
    {"chips", 0, 0, G_OPTION_ARG_INT, &chips, "1, or 4 laid out as in examples/timepix/quad.csv (1)", "N"},
    {"start", 0, 0, G_OPTION_ARG_DOUBLE, &start_seconds, "What the clocks show at the start (0)", "S"},
    {"no-heartbeats", 0, 0, G_OPTION_ARG_NONE, &no_heartbeats, "Leave out the global time of each second", NULL},
    {"truth", 0, 0, G_OPTION_ARG_FILENAME, &truth_path, "Write x,y,time_ns,tot,size of each particle", "FILE"},
    {NULL},
};

typedef struct {
    double arrival_ns;
    uint64_t word;
    int chip;
} record;

typedef struct {
    GRand *random;
    GArray *records;
    FILE *out, *truth;
    double busy_until[MOST_CHIPS][CELLS + 1][CELLS + 1];
} simulation;

static void add(simulation *self, double arrival_ns, int chip, uint64_t word)
{
    g_array_append_vals(self->records, &(record){arrival_ns, word, chip}, 1);
}

static void add_hit(simulation *self, int chip, int x, int y, int tot, double ns)
{
    double late_ns = walk_a_ns * (1 / (tot + walk_b) - 1 / (walk_anchor + walk_b));
    uint64_t ticks = (uint64_t)llround((ns + late_ns) / TPX_TICK_NS), coarse = (ticks + 15) / 16;

    add(self, ns + latest_ns * vsp_builtin(pow, g_rand_double(self->random), 4), chip,
        0xbULL << 60 | (uint64_t)tpx_address_of((uint32_t)x, (uint32_t)y) << 44 | (coarse & 0x3fff) << 30 |
            (uint64_t)tot << 20 | (coarse * 16 - ticks) << 16 | (coarse >> 14 & 0xffff));
}

/* Particles keep clear of each other, so that the truth is what the chain must find. */
static bool claim(simulation *self, int chip, int x, int y, double ns)
{
    for (int pass = 0; pass < 2; pass++) {
        for (int corner = 0; corner < 4; corner++) {
            double *busy = &self->busy_until[chip][(y + (corner / 2 ? 2 : -1)) / 8][(x + (corner % 2 ? 2 : -1)) / 8];
            if (!pass && *busy > ns)
                return false;
            *busy = pass ? ns + quiet_ns : *busy;
        }
    }
    return true;
}

/* A spot with the shadow of a ring in it, and after each trigger a Maxwellian spectrum of times of flight. */
static double beam_share(double x, double y, double ns)
{
    const double radius = vsp_builtin(hypot, x - TPX_SIDE / 2.0, y - TPX_SIDE / 2.0) / TPX_SIDE;
    const double pulses = (ns / 1e9 - start_seconds) * trigger_hz + 0.5, speed = 0.3 / (pulses - floor(pulses) + 1e-9);
    const double spectrum = vsp_builtin(pow, speed, 5) * vsp_builtin(exp, 2.5 * (1 - speed * speed));

    return vsp_builtin(exp, -6 * radius * radius) * (radius > 0.14 && radius < 0.2 ? 0.25 : 1) * MAX(spectrum, 0.02);
}

static void add_particle(simulation *self, double ns)
{
    static const int origins[MOST_CHIPS][3] = {{260, 0, 1}, {515, 515, -1}, {255, 515, -1}, {0, 0, 1}};
    int chip = g_rand_int_range(self->random, 0, chips),
        size = g_rand_int_range(self->random, 1, G_N_ELEMENTS(spots) + 1);
    int x = g_rand_int_range(self->random, 1, TPX_SIDE - 1), y = g_rand_int_range(self->random, 1, TPX_SIDE - 1);
    const int *origin = origins[chips == 1 ? MOST_CHIPS - 1 : chip];
    int sum_x = 0, sum_y = 0, sum_tot = 0;

    if ((has_beam && g_rand_double(self->random) > beam_share(x, y, ns)) || !claim(self, chip, x, y, ns))
        return;
    for (int i = 0; i < size; i++) {
        int tot = g_rand_int_range(self->random, 2, 100 / (i + 1));
        add_hit(self, chip, x + spots[i][0], y + spots[i][1], tot, ns);
        sum_x += origin[0] + origin[2] * (x + spots[i][0]);
        sum_y += origin[1] + origin[2] * (y + spots[i][1]);
        sum_tot += tot;
    }
    /* A single hit is noise. */
    if (self->truth && size > 1)
        fprintf(self->truth, "%.17g,%.17g,%.3f,%d,%d\n", (double)sum_x / size, (double)sum_y / size, ns, sum_tot, size);
}

/* With these ToTs, time walk adds under 50 ns. */
static void add_flash(simulation *self, double ns)
{
    for (int i = 0; i < flash_hits; i++) {
        int chip = g_rand_int_range(self->random, 0, chips), tot = g_rand_int_range(self->random, 10, 80);
        int x = g_rand_int_range(self->random, 0, TPX_SIDE), y = g_rand_int_range(self->random, 0, TPX_SIDE);
        add_hit(self, chip, x, y, tot, ns + quiet_ns + flash_ns * g_rand_double(self->random));
    }
}

static void add_trigger(simulation *self, double ns, uint64_t kind)
{
    uint64_t twelfths = (uint64_t)(ns / 3.125 * 12);

    for (int chip = 0; chip < chips; chip++)
        add(self, ns, chip, kind << 56 | (twelfths / 12 & 0x7ffffffff) << 9 | (twelfths % 12 + 1) << 5);
}

static void add_global_time(simulation *self, double ns)
{
    uint64_t count = (uint64_t)(ns / 25);

    for (int chip = 0; chip < chips; chip++) {
        add(self, ns, chip, 0x44ULL << 56 | (count & 0xffffffff) << 16);
        add(self, ns, chip, 0x45ULL << 56 | (count >> 32 & 0xffff) << 16);
    }
}

static int by_arrival(const void *a, const void *b)
{
    double x = ((const record *)a)->arrival_ns, y = ((const record *)b)->arrival_ns;

    return (x > y) - (x < y);
}

/* A stretch of records leaves as one chunk for each chip. */
static void write_until(simulation *self, double ns)
{
    const record *records = (const record *)self->records->data;
    guint count = 0;

    g_array_sort(self->records, by_arrival);
    while (count < self->records->len && records[count].arrival_ns < ns)
        count++;
    for (guint first = 0; first < count; first += CHUNK_WORDS) {
        for (int chip = 0; chip < chips; chip++) {
            uint64_t chunk[1 + CHUNK_WORDS], words = 0;
            for (guint i = first; i < MIN(first + CHUNK_WORDS, count); i++) {
                if (records[i].chip == chip)
                    chunk[++words] = records[i].word;
            }
            chunk[0] = 0x33585054 | (uint64_t)chip << 32 | words * sizeof *chunk << 48;
            fwrite(chunk, sizeof *chunk, words ? 1 + words : 0, self->out);
        }
    }
    g_array_remove_range(self->records, 0, count);
}

static double wait_ns(simulation *self)
{
    return rate > 0 ? -1e9 / rate * vsp_builtin(log, 1 - g_rand_double(self->random)) : INFINITY;
}

static void simulate(simulation *self)
{
    double start = start_seconds * 1e9, end = start + seconds * 1e9, particle = start + quiet_ns + wait_ns(self);
    double period = trigger_hz > 0 ? 1e9 / trigger_hz : INFINITY;
    int64_t triggers = 0, beats = 0;

    for (int64_t frame = 1; !ferror(self->out); frame++) {
        double until = MIN(start + (double)frame * frame_ns, end);
        for (; !no_heartbeats && start + (double)beats * 1e9 < until; beats++)
            add_global_time(self, start + (double)beats * 1e9);
        for (; start + ((double)triggers + 0.5) * period < until; triggers++) {
            add_trigger(self, start + ((double)triggers + 0.5) * period, 0x6f);
            add_trigger(self, start + ((double)triggers + 0.6) * period, 0x6a);
            add_flash(self, start + ((double)triggers + 0.5) * period);
        }
        while (particle < until) {
            add_particle(self, particle);
            particle += wait_ns(self);
        }
        write_until(self, until < end ? until : INFINITY);
        if (until >= end)
            break;
    }
}

static int complain(const char *path)
{
    fprintf(stderr, "vesper-timepix-simulate: can't write %s: %s.\n", path, g_strerror(errno));
    return 1;
}

/* Its files look like a camera's, so an extended attribute tells them apart, for as long as they are unchanged. */
static const char attribute[] = "user.vesper.simulated";

static char *label_of(const struct stat *status)
{
    return g_strdup_printf("%jd bytes, of %jd.%09ld", (intmax_t)status->st_size, (intmax_t)status->st_mtim.tv_sec,
                           status->st_mtim.tv_nsec);
}

static bool may_replace(const char *path)
{
    char found[96] = "";
    struct stat status;

    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return true;

    g_autofree char *label = label_of(&status);
    if (getxattr(path, attribute, found, sizeof found - 1) > 0 && g_str_equal(found, label))
        return true;
    fprintf(stderr,
            "vesper-timepix-simulate: it would overwrite %s, which isn't known as a simulated file. Name another "
            "file, or remove that one.\n",
            path);
    return false;
}

/* A file without a label is only guarded more strictly, so setting it may fail unnoticed. */
static bool finish(FILE *file)
{
    struct stat status;
    const bool is_written = fflush(file) == 0 && !ferror(file);
    g_autofree char *label =
        is_written && file != stdout && fstat(fileno(file), &status) == 0 ? label_of(&status) : NULL;

    if (label)
        fsetxattr(fileno(file), attribute, label, strlen(label), 0);
    return fclose(file) == 0 && is_written;
}

int main(int count, char **arguments)
{
    g_autoptr(GOptionContext) context = g_option_context_new("OUT.tpx3");
    g_autoptr(GError) problem = NULL;
    static simulation self;

    g_option_context_set_summary(context, "Simulates a Timepix3 camera. OUT may be - for standard output.");
    g_option_context_add_main_entries(context, options, NULL);
    if (!g_option_context_parse(context, &count, &arguments, &problem) || count != 2 ||
        (chips != 1 && chips != MOST_CHIPS) ||
        !(seconds > 0 && seconds <= 1e6 && rate >= 0 && rate <= 1e8 && trigger_hz >= 0 && trigger_hz <= 1e6 &&
          start_seconds >= 0 && start_seconds <= 1e6 && flash_hits >= 0 && flash_hits <= 1e7 && flash_ns >= 0 &&
          flash_ns <= 1e9)) {
        fprintf(stderr, "vesper-timepix-simulate: %s. --help shows the usage.\n",
                problem      ? problem->message
                : count != 2 ? "name one file to write"
                             : "a number is out of range");
        return 2;
    }
    if (flash_hits && truth_path) {
        fputs("vesper-timepix-simulate: it doesn't know the clusters of a flash. Leave out --truth or --flash.\n",
              stderr);
        return 2;
    }

    const char *path = g_str_equal(arguments[1], "-") ? NULL : arguments[1];
    if (!may_replace(path) || !may_replace(truth_path))
        return 2;
    self.out = path ? fopen(path, "wb") : stdout;
    if (!self.out)
        return complain(arguments[1]);
    if (truth_path) {
        self.truth = fopen(truth_path, "w");
        if (!self.truth)
            return complain(truth_path);
        fputs("x,y,time_ns,tot,size\n", self.truth);
    }
    self.random = g_rand_new_with_seed((guint32)seed);
    self.records = g_array_new(false, false, sizeof(record));
    simulate(&self);
    if (!finish(self.out))
        return complain(arguments[1]);
    return self.truth && !finish(self.truth) ? complain(truth_path) : 0;
}
