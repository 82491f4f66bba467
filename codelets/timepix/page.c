#include "page.h"

#include <stdlib.h>

struct page_pool {
    GAsyncQueue *spare;
    size_t words;
};

static void page_pool_clear(void *data)
{
    g_async_queue_unref(((page_pool *)data)->spare);
}

page_pool *page_pool_new(size_t words)
{
    page_pool *self = g_atomic_rc_box_new(page_pool);

    *self = (page_pool){g_async_queue_new_full(free), words};
    return self;
}

void page_pool_release(page_pool *self)
{
    g_atomic_rc_box_release_full(self, page_pool_clear);
}

page *page_new(size_t words)
{
    page *self = aligned_alloc(CACHE_LINE, sizeof *self + (words * (WORD + 1) / CACHE_LINE + 1) * CACHE_LINE);

    /* As GLib's allocations do. */
    if (!self)
        g_error("there is no memory for %zu words of a camera.", words);
    *self = (page){1, .chips = (uint8_t *)(self->words + words)};
    return self;
}

page *page_take(page_pool *from)
{
    page *self = g_async_queue_try_pop(from->spare);

    self = self ? self : page_new(from->words);
    self->references = 1;
    self->home = g_atomic_rc_box_acquire(from);
    return self;
}

page *page_retain(page *self)
{
    g_atomic_int_inc(&self->references);
    return self;
}

void page_release(page *self)
{
    if (!self || !g_atomic_int_dec_and_test(&self->references))
        return;

    page_pool *home = self->home;
    g_slist_free_full(g_steal_pointer(&self->attached), g_free);
    if (!home) {
        free(self);
        return;
    }
    g_async_queue_push_front(home->spare, self);
    page_pool_release(home);
}

void *page_attach(page *self, size_t size)
{
    self->attached = g_slist_prepend(self->attached, g_malloc(size));
    return self->attached->data;
}
