/* The yardstick: the example's Timepix chain for one chip as one loop on one thread, with no framework. It trusts its
 * input.
 *
 * Usage: plain-timepix IN.tpx3 A_NS B ANCHOR [OUT.csv]. Without OUT it only counts the clusters. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Times are in ticks of 1.5625 ns. */
enum {
    WINDOW = 128,
    LATEST = 640000,
    HITS_PER_SORT = 16384,
    MOST_HELD = 1 << 20,
    RING = 1 << 16,
    PITCH = 258
};

typedef struct {
    int64_t ticks;
    uint16_t x, y, tot;
} hit;

typedef struct {
    int64_t opened;
    double time_ns;
    uint32_t merged_into, size, pixels, sum_x, sum_y, tot;
    uint16_t x0, x1, y0, y1, flags;
} cluster;

/* Clusters are numbered from 1. Those from `oldest` on are open. */
static cluster ring[RING];
static uint32_t owners[PITCH * PITCH], oldest = 1, next = 1;
static double walk_ns[1024];
static long kept;
static FILE *out;

static cluster *numbered(uint32_t number)
{
    return &ring[number % RING];
}

static void close_oldest(void)
{
    const cluster *c = numbered(oldest);

    if (c->merged_into != oldest++)
        return;
    unsigned width = c->x1 - c->x0 + 1, height = c->y1 - c->y0 + 1;
    if (c->size < 2 || c->size > 64 || c->tot < 2 || c->tot > 500 || MAX(width, height) > 3 * MIN(width, height) ||
        2 * c->pixels < width * height)
        return;
    kept++;
    if (out)
        fprintf(out, "%.17g,%.17g,%.4f,%u,%u\n", (double)c->sum_x / c->size, (double)c->sum_y / c->size, c->time_ns,
                c->tot, c->flags);
}

/* The open cluster that this one has become, or 0. */
static uint32_t open_cluster(uint32_t number)
{
    while (number >= oldest && numbered(number)->merged_into != number)
        number = numbered(number)->merged_into;
    return number >= oldest ? number : 0;
}

static void merge(uint32_t earlier, uint32_t later)
{
    cluster *to = numbered(earlier), *from = numbered(later);

    from->merged_into = earlier;
    to->size += from->size;
    to->pixels += from->pixels;
    to->sum_x += from->sum_x;
    to->sum_y += from->sum_y;
    to->tot += from->tot;
    to->flags |= from->flags | 2;
    to->x0 = MIN(to->x0, from->x0);
    to->x1 = MAX(to->x1, from->x1);
    to->y0 = MIN(to->y0, from->y0);
    to->y1 = MAX(to->y1, from->y1);
    to->time_ns = MIN(to->time_ns, from->time_ns);
}

static void add(hit h)
{
    uint32_t *owner = &owners[(h.y + 1) * PITCH + h.x + 1], number = 0;

    while (oldest < next && h.ticks - numbered(oldest)->opened > WINDOW)
        close_oldest();
    for (int dy = -1; dy <= 1; dy++) {
        for (int dx = -1; dx <= 1; dx++) {
            uint32_t other = open_cluster(owner[dy * PITCH + dx]);
            if (other && number && other != number)
                merge(MIN(number, other), MAX(number, other));
            if (other)
                number = number ? MIN(number, other) : other;
        }
    }
    if (!number) {
        number = next++;
        *numbered(number) = (cluster){h.ticks, 1e300, number, .x0 = h.x, .x1 = h.x, .y0 = h.y, .y1 = h.y};
    }

    cluster *c = numbered(number);
    c->pixels += !open_cluster(*owner);
    c->size++;
    c->sum_x += h.x;
    c->sum_y += h.y;
    c->tot += h.tot;
    c->flags |= h.tot == 1023;
    c->x0 = MIN(c->x0, h.x);
    c->x1 = MAX(c->x1, h.x);
    c->y0 = MIN(c->y0, h.y);
    c->y1 = MAX(c->y1, h.y);
    c->time_ns = MIN(c->time_ns, (double)h.ticks * 1.5625 - walk_ns[h.tot]);
    *owner = number;
}

/* A stable merge sort that moves only the hits that are out of place. */
static void sort(hit *hits, hit *spare, size_t count) /* NOLINT(misc-no-recursion) */
{
    if (count <= 16) {
        for (size_t i = 1, k; i < count; i++) {
            hit h = hits[i];
            for (k = i; k && hits[k - 1].ticks > h.ticks; k--)
                hits[k] = hits[k - 1];
            hits[k] = h;
        }
        return;
    }

    size_t half = count / 2, left = 0, right = half;
    sort(hits, spare, half);
    sort(hits + half, spare, count - half);
    if (hits[half - 1].ticks <= hits[half].ticks)
        return;
    while (hits[left].ticks <= hits[half].ticks)
        left++;
    memcpy(spare + left, hits + left, (half - left) * sizeof *hits);
    for (size_t to = left; left < half; to++)
        hits[to] = right < count && hits[right].ticks < spare[left].ticks ? hits[right++] : spare[left++];
}

static void process(const uint64_t *word, const uint64_t *end)
{
    static hit held[MOST_HELD], spare[MOST_HELD];
    size_t count = 0, sort_at = HITS_PER_SORT;
    int64_t last = 0;

    while (word < end) {
        for (const uint64_t *chunk_end = word + 1 + (*word >> 48) / 8; ++word < chunk_end;) {
            unsigned address = *word >> 44 & 0xffff, tot = *word >> 20 & 1023;
            if (*word >> 60 != 0xb || !tot)
                continue;
            int64_t shown =
                (int64_t)((*word & 0xffff) << 18 | (*word >> 30 & 0x3fff) << 4) - (int64_t)(*word >> 16 & 15);
            /* Nearest to the hit before, on a clock of 34 bits. */
            last += (int64_t)((uint64_t)(shown - last) << 30) >> 30;
            held[count++] =
                (hit){last, (address >> 9) * 2 + (address >> 2 & 1), (address >> 3 & 63) * 4 + (address & 3), tot};
        }
        if (count < sort_at && word < end)
            continue;

        size_t done = 0;
        sort(held, spare, count);
        while (done < count && (word >= end || held[done].ticks < held[count - 1].ticks - LATEST))
            add(held[done++]);
        count -= done;
        memmove(held, held + done, count * sizeof *held);
        sort_at = count + HITS_PER_SORT;
    }
    while (oldest < next)
        close_oldest();
}

int main(int count, char **arguments)
{
    int file = count >= 5 ? open(arguments[1], O_RDONLY) : -1;
    struct stat status;
    const uint64_t *words = file >= 0 && fstat(file, &status) == 0
                                ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0)
                                : MAP_FAILED;

    out = count > 5 ? fopen(arguments[5], "w") : NULL;
    if (words == MAP_FAILED || (count > 5 && !out)) {
        fputs("Usage: plain-timepix IN.tpx3 A_NS B ANCHOR [OUT.csv]\n", stderr);
        return 2;
    }
    if (out)
        fputs("x,y,time_ns,tot,flags\n", out);

    double a = strtod(arguments[2], NULL), b = strtod(arguments[3], NULL), anchor = strtod(arguments[4], NULL);
    for (int tot = 0; tot < 1024; tot++)
        walk_ns[tot] = a * (1 / (tot + b) - 1 / (anchor + b));
    process(words, words + status.st_size / 8);
    printf("%ld clusters\n", kept);
    return out && fclose(out);
}
