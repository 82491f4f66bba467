#include "hit_list.h"

#include <inttypes.h>

enum {
    ROWS_AT_ONCE = 256,
    /* The bits of ToA where it wraps: in an AdvaPIX of one chip, and of four. A MiniPIX has 64. */
    ONE_CHIP_TOA_BITS = 30,
    FOUR_CHIP_TOA_BITS = 28,
    LARGEST_TOA_BITS = 48,
    LARGEST_FINE_TOA = 31,
    /* In the matrix index of a row whose Overflow is 1. */
    LOSS_BEGINS = 0x74,
    LOSS_ENDS = 0x75
};

static const vsp_column columns[] = {{"Index", VSP_UINT64, 1}, {"Matrix Index", VSP_UINT32, 1},
                                     {"ToA", VSP_UINT64, 1},   {"ToT", VSP_UINT16, 1},
                                     {"FToA", VSP_UINT8, 1},   {"Overflow", VSP_UINT8, 1}};

typedef struct {
    uint64_t index, toa;
    uint32_t pixel;
    uint16_t tot;
    uint8_t fine_toa, overflow;
} row;

/* Hits of one chip that go to the framer together. None of them is too late for it. */
typedef struct {
    span hits;
    bool goes_on;
    uint64_t words[ROWS_AT_ONCE];
} hit_run;

static void hand_over(const hit_list *self, hit_run *waiting)
{
    if (waiting->hits.count)
        framer_add_hits(self->events, waiting->hits, waiting->goes_on, (file_position){self->path}, NULL);
    waiting->hits.count = 0;
}

bool hit_list_open(hit_list *self, vsp_stream *stream, const char *path, vsp_error **error)
{
    self->path = path;
    self->starts_file = true;
    self->rows = vsp_csv_open(stream, &(vsp_schema){NULL, columns, G_N_ELEMENTS(columns)}, error);
    return self->rows != NULL;
}

void hit_list_close(hit_list *self)
{
    g_clear_pointer(&self->rows, vsp_csv_free);
}

static uint64_t word_of(const row *hit, int64_t ticks)
{
    const uint64_t coarse = (uint64_t)(ticks + 15) >> 4,
                   address = tpx_address_of(hit->pixel & 255, hit->pixel >> 8 & 255);

    return (uint64_t)HIT_TYPE << 60 | address << 44 | (coarse & 0x3fff) << 30 | (uint64_t)hit->tot << 20 |
           ((uint64_t)-ticks & 15) << 16 | (coarse >> 14 & 0xffff);
}

/* ToA has wrapped where it falls by most of a turn that it has never exceeded. */
static int64_t unwrap(hit_list *self, int64_t shown)
{
    const int64_t short_turn = (int64_t)16 << FOUR_CHIP_TOA_BITS;
    const int64_t turn = self->has_chips && self->now < short_turn ? short_turn : (int64_t)16 << ONE_CHIP_TOA_BITS;
    const int64_t earliest = self->now - MAX(self->events->late, SILENCE);

    if (!self->turn && self->now < turn && shown < self->now - turn / 2)
        self->turn = turn;
    return self->turn && shown < self->turn ? earliest + ((shown - earliest) & (self->turn - 1)) : shown;
}

static void count_other_row(const hit_list *self, const row *one, file_position at)
{
    const bool is_loss = one->overflow == 1 && (one->pixel == LOSS_BEGINS || one->pixel == LOSS_ENDS);

    vsp_source_count(self->events->source, is_loss ? "marks_of_lost_data" : "rows_without_hit", 1, "%s:%" PRIu64 ": %s",
                     at.path, at.offset,
                     is_loss ? "the camera lost hits here, since more came than it could send."
                             : "this row's Overflow says that it is no hit. Such rows are counted and left out.");
}

static vsp_read_result add_hit(hit_list *self, const row *hit, file_position at, hit_run *waiting, bool goes_on,
                               vsp_error **error)
{
    const int64_t shown = (int64_t)hit->toa * 16 - hit->fine_toa;
    int64_t ticks = unwrap(self, shown);

    /* Each measurement counts its rows from 0, also where it is appended to a file. */
    if (self->has_hits && (self->starts_measurement || (self->starts_file && ticks < self->now - self->events->late))) {
        hand_over(self, waiting);
        vsp_read_result result = framer_start_over(self->events, at, self->starts_file, error);
        if (result != VSP_READ_MORE)
            return result;
        self->turn = self->now = 0;
        ticks = shown;
    }
    self->has_hits = true;
    self->starts_file = self->starts_measurement = false;
    self->has_chips |= hit->overflow > 0;
    self->now = MAX(self->now, ticks);
    if (!hit->tot)
        vsp_source_count(self->events->source, "hits_without_tot", 1, NULL);

    const uint64_t word = word_of(hit, ticks);
    const span one = {NULL, &word, ticks, {ticks, ticks}, 1, .chip = hit->overflow};
    if (ticks < self->events->floor)
        return framer_add_hits(self->events, one, goes_on, at, error) ? VSP_READ_MORE : VSP_READ_FAILED;

    span *hits = &waiting->hits;
    if (hits->chip != one.chip || ABS(ticks - hits->near) > SECOND)
        hand_over(self, waiting);
    if (!hits->count)
        *hits = (span){NULL, waiting->words, ticks, one.times, .chip = one.chip};
    waiting->words[hits->count++] = word;
    waiting->goes_on = goes_on;
    hits->times = (period){MIN(hits->times.first, ticks), MAX(hits->times.last, ticks)};
    return VSP_READ_MORE;
}

static bool check_ranges(const row *hit, file_position at, vsp_error **error)
{
    const char *problem = hit->tot > TPX_FULL_TOT             ? "ToT is above 1023"
                          : hit->fine_toa > LARGEST_FINE_TOA  ? "FToA is above 31"
                          : hit->toa >> LARGEST_TOA_BITS      ? "ToA is over 81 days"
                          : hit->pixel >> 16 != hit->overflow ? "the Matrix Index is of another chip than Overflow says"
                                                              : NULL;

    return !problem || vsp_error_set(error, VSP_ERROR_DATA, "%s:%" PRIu64 ": %s, so this is no hit of a Timepix3.",
                                     at.path, at.offset, problem);
}

vsp_read_result hit_list_read(hit_list *self, bool *has_ended, vsp_error **error)
{
    row one;
    void *const values[] = {&one.index, &one.pixel, &one.toa, &one.tot, &one.fine_toa, &one.overflow};
    vsp_read_result result = VSP_READ_MORE;
    hit_run waiting = {0};

    for (int left = ROWS_AT_ONCE; left-- && result == VSP_READ_MORE;) {
        const int status = vsp_csv_next(self->rows, values, error);
        const file_position at = {self->path, vsp_csv_line(self->rows), true};
        *has_ended = !status;
        if (status <= 0) {
            hand_over(self, &waiting);
            return status ? VSP_READ_FAILED : VSP_READ_MORE;
        }
        self->starts_measurement |= !one.index;
        /* With several chips, Overflow repeats the chip's number from the top of the matrix index. */
        if (one.overflow && !(one.pixel >> 16))
            count_other_row(self, &one, at);
        else
            result =
                check_ranges(&one, at, error) ? add_hit(self, &one, at, &waiting, left > 0, error) : VSP_READ_FAILED;
    }
    hand_over(self, &waiting);
    return result == VSP_READ_MORE ? framer_give(self->events, error) : result;
}
