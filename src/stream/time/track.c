#include "stream/time/track.h"

#define BLOCK(track, index) ((const time_block *)(track)->blocks->pdata[index])

void track_init(time_track *self)
{
    *self = (time_track){g_ptr_array_new_with_free_func((GDestroyNotify)block_free), .last = BEFORE_ALL, .run = -1,
                         .own_table = -1, .wide_table = -1};
}

void track_clear(time_track *self)
{
    g_clear_pointer(&self->blocks, g_ptr_array_unref);
}

static uint32_t rows_before(const time_block *block, uint32_t from, instant limit)
{
    return block->run == limit.run ? block_find(block, from, limit.time) : block->run < limit.run ? block->rows : from;
}

uint32_t track_take(time_track *self, time_block *block, instant given)
{
    const uint32_t early = rows_before(block, 0, is_before(given, self->last) ? self->last : given);

    if (early == block->rows) {
        self->freed_bytes += block_bytes(block);
        block_free(block);
        return early;
    }
    block->rows -= early;
    for (uint32_t c = 0; early && c < block->layout->schema.count; c++)
        memmove(block_at(block, c, 0), block_at(block, c, early), (size_t)block->rows * block->layout->widths[c]);
    self->last = (instant){block->run, block_times(block)[block->rows - 1]};
    g_ptr_array_add(self->blocks, block);
    return early;
}

instant track_next(const time_track *self)
{
    const time_block *block = self->own.block < self->blocks->len ? BLOCK(self, self->own.block) : NULL;

    return block ? (instant){block->run, block_times(block)[self->own.row]} : AFTER_ALL;
}

static bool copy_rows(vsp_table *to, const time_block *from, uint32_t first, uint32_t end, vsp_error **error)
{
    const void **columns = g_newa(const void *, from->layout->schema.count);

    for (uint32_t c = 0; c < from->layout->schema.count; c++)
        columns[c] = block_at(from, c, first);
    return table_copy_rows(to, columns, end - first, error);
}

/* Moves the place past the rows before the limit, and adds those to the table unless that is NULL. Returns how many
 * they are, or -1. */
static int64_t walk(const time_track *self, track_place *at, instant limit, vsp_table *to, vsp_error **error)
{
    int64_t count = 0;

    for (; at->block < self->blocks->len; *at = (track_place){at->block + 1}) {
        const time_block *block = BLOCK(self, at->block);
        const uint32_t end = rows_before(block, at->row, limit);
        if (to && end > at->row && !copy_rows(to, block, at->row, end, error))
            return -1;
        count += end - at->row;
        at->row = end;
        if (end < block->rows)
            break;
    }
    return count;
}

static void drop_used_blocks(time_track *self)
{
    const guint used = self->wide.block;

    for (guint i = 0; i < used; i++)
        self->freed_bytes += block_bytes(BLOCK(self, i));
    if (used)
        g_ptr_array_remove_range(self->blocks, 0, used);
    self->wide.block = 0;
    self->own.block -= used;
}

bool track_cut(time_track *self, vsp_source *source, instant start, int64_t length, int64_t overlap, vsp_error **error)
{
    if (self->run != start.run) {
        walk(self, &self->wide, (instant){start.run, -FARTHEST_NS}, NULL, NULL);
        self->run = start.run;
        self->rows_before = 0;
    }
    self->rows_before += (uint64_t)walk(self, &self->wide, (instant){start.run, start.time - overlap}, NULL, NULL);
    drop_used_blocks(self);

    const instant end = {start.run, start.time + length}, wide_end = {start.run, end.time + overlap};
    track_place wide = self->wide;
    return walk(self, &self->own, end, vsp_source_table(source, self->own_table), error) >= 0 &&
           (self->wide_table < 0 ||
            walk(self, &wide, wide_end, vsp_source_table(source, self->wide_table), error) >= 0);
}
