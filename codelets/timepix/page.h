/* Hits in memory, which spans point into until a worker has copied them to their batch. */
#ifndef TIMEPIX_PAGE_H
#define TIMEPIX_PAGE_H

#include "words.h"

enum {
    CACHE_LINE = 64
};

/* Recycles pages. It lasts as long as any of them. */
typedef struct page_pool page_pool;

typedef struct {
    int references;
    page_pool *home; /* NULL if it isn't recycled */
    GSList *attached;
    uint8_t *chips; /* one for each word */
    _Alignas(CACHE_LINE) uint64_t words[];
} page;

/* Of pages with room for that many words. */
page_pool *page_pool_new(size_t words);
void page_pool_release(page_pool *self);

/* These four are thread-safe. */
page *page_take(page_pool *from);
page *page_new(size_t words);
page *page_retain(page *self);
void page_release(page *self);
/* Memory that lasts as long as the page is in use. Only for its first user, while it has no other. */
void *page_attach(page *self, size_t size);

#endif
