#include "stream/deferred.h"

struct table_loan {
    atomic_uint references;
    GArray *blocks;
    GSList *owners; /* those of each table with borrowed columns */
};

typedef struct {
    GList link;
    void (*work)(void *data), (*done)(void *data);
    void *data;
    table_loan *loan;
    vsp_chore *chore;
    atomic_bool has_ended;
} deferred;

static table_loan *table_loan_new(void)
{
    table_loan *self = g_new(table_loan, 1);

    *self = (table_loan){1, g_array_sized_new(false, false, sizeof(block), 4)};
    return self;
}

void table_loan_take(table_loan *self, vsp_table *table)
{
    g_array_append_val(self->blocks, table->host->memory);
    table->host->memory = (block){0};
    if (table->owners)
        self->owners = g_slist_prepend(self->owners, g_array_ref(table->owners));
}

void table_loan_unref(table_loan *self)
{
    if (--self->references)
        return;
    for (guint i = 0; i < self->blocks->len; i++)
        pool_give(STARPU_MAIN_RAM, AT(self->blocks, block, i));
    g_array_unref(self->blocks);
    g_slist_free_full(self->owners, (GDestroyNotify)g_array_unref);
    g_free(self);
}

static void run(void *data)
{
    deferred *self = data;

    self->work(self->data);
    table_loan_unref(self->loan);
    self->has_ended = true;
}

static void finish_oldest(deferred_queue *self)
{
    g_autofree deferred *oldest = g_queue_pop_head_link(&self->pending)->data;

    vsp_chore_finish(oldest->chore);
    oldest->done(oldest->data);
}

void deferred_add(deferred_queue *self, void (*work)(void *data), void (*done)(void *data), void *data)
{
    if (!self->loan) {
        deferred_finish_all(self);
        work(data);
        done(data);
        return;
    }
    if (!*self->loan)
        *self->loan = table_loan_new();
    (*self->loan)->references++;

    deferred *added = g_new(deferred, 1);
    *added = (deferred){{added}, work, done, data, *self->loan};
    added->chore = vsp_chore_start(run, added);
    g_queue_push_tail_link(&self->pending, &added->link);
    while (self->pending.head &&
           (self->pending.length > vsp_chore_count() || ((deferred *)self->pending.head->data)->has_ended))
        finish_oldest(self);
}

void deferred_finish_all(deferred_queue *self)
{
    while (self->pending.head)
        finish_oldest(self);
}
