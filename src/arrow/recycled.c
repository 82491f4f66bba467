#include "arrow/recycled.h"

#include "table/pool.h"

enum {
    ALIGNMENT = 64,
    /* malloc keeps the pages of anything smaller. */
    SMALLEST_KEPT = 32 << 10,
    MOST_KEPT = 64 << 20
};

/* What lies before the memory that is handed out. */
typedef struct {
    _Alignas(ALIGNMENT) GList link;
    size_t size;
} header;

static GMutex lock;
static GQueue spare; /* the latest first */
static size_t spare_bytes;

static header *take_spare(size_t size)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    for (GList *link = spare.head; link; link = link->next) {
        header *one = link->data;
        if (one->size >= size && one->size <= size + size / 2) {
            g_queue_unlink(&spare, link);
            spare_bytes -= one->size;
            return one;
        }
    }
    return NULL;
}

void *recycled_take(uint64_t size, vsp_error **error)
{
    const size_t rounded = pool_round(MIN(size, SIZE_MAX / 4));
    header *found = rounded >= SMALLEST_KEPT ? take_spare(rounded) : NULL;

    if (found)
        return found + 1;
    found = aligned_alloc(ALIGNMENT, sizeof *found + rounded);
    if (found) {
        *found = (header){{found}, rounded};
        return found + 1;
    }

    g_autofree char *asked = format_bytes(size);
    vsp_error_set(error, VSP_ERROR_SYSTEM, "there is no memory for a column of %s.", asked);
    return NULL;
}

void recycled_give(void *memory)
{
    header *given = (header *)memory - 1;

    if (given->size < SMALLEST_KEPT || given->size > MOST_KEPT) {
        free(given);
        return;
    }

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);
    g_queue_push_head_link(&spare, &given->link);
    for (spare_bytes += given->size; spare_bytes > MOST_KEPT;) {
        header *oldest = g_queue_pop_tail_link(&spare)->data;
        spare_bytes -= oldest->size;
        free(oldest);
    }
}
