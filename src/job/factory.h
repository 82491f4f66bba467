/* A factory as its section and its type declare it, with its tables bound to the job's names. */
#ifndef JOB_FACTORY_H
#define JOB_FACTORY_H

#include "conditions/condition.h"
#include "job/factory_type.h"
#include "job/tailor.h"

/* A table, column or condition that the type names. */
typedef struct {
    const vsp_item *item; /* the first item that names it */
    layout *layout;       /* the columns that are read, or made */
    char **bound;         /* its names in the job: one, or none, or a list */
    bool chosen;          /* a key of the job has given those names */
    char **columns;       /* those that the job names for a COLUMN, or NULL */

    /* Wiring fills in the rest. */
    bool omitted;         /* the factory's set-up has withdrawn it */
    bool lent;            /* a derived condition owns the layout */
    unsigned port, count; /* the tables that it turned out to be, among the factory's ports */
    GArray *picks;        /* the column_pick for each of `columns` */
    GPtrArray *given;     /* the names of its tables, or of the numbers that it picks */
    char **categories;    /* what its set-up has made of a column of text */
    uint32_t rows;        /* the number of rows of a fold */
} declaration;

/* The key that binds it, for the caller to free. */
char *declaration_key(const declaration *self);

static inline bool declaration_is_read(const declaration *self)
{
    return self->item->kind == VSP_ITEM_INPUT || self->item->kind == VSP_ITEM_CONDITION;
}

/* Whether it is VERDICTS, which has no rows for the events that a filter hasn't seen. */
static inline bool declaration_is_verdicts(const declaration *self)
{
    return self->item->flags & VSP_ITEM_IS_LIST && g_str_equal(self->item->schema->name, "vsp_verdict");
}

static inline bool declaration_is_output(const declaration *self)
{
    return !declaration_is_read(self) && !(self->item->flags & VSP_ITEM_IS_SCRATCH) && !self->omitted;
}

/* What keeps a factory's tasks apart, and what is called between them. */
typedef struct {
    bool serial;           /* it works on one batch at a time */
    bool ordered;          /* and takes the batches in their order */
    GPtrArray *resources;  /* the names of what it shares with other factories, one at a time */
    const vsp_item *state; /* its STATE, or NULL */
    vsp_boundary_function begin[VSP_LEVEL_JOB + 1], end[VSP_LEVEL_JOB + 1];
    vsp_state_function save, load;
    vsp_level finest; /* the finest level that has a begin or end call, or VSP_LEVEL_EVENT if none has */
} concurrency;

typedef enum {
    ROLE_MAIN,    /* it has a section of the job */
    ROLE_PREPARE, /* these two are the companions of a main one, and share its section */
    ROLE_FINISH,
    ROLE_INSERTED /* the plan has added it */
} factory_role;

typedef struct declared_factory declared_factory;
struct declared_factory {
    char *name;
    const section *section;
    const vsp_factory_type *type;
    vsp_params *params;
    factory_role role;
    GPtrArray *declarations;
    declared_factory *companions[ROLE_FINISH + 1]; /* by role. It owns them */
    condition *condition;                          /* the condition that it derives, or NULL */
    char *required;                                /* its key `require`, or NULL */
    vsp_level per;                                 /* its folds have a result for each of these */
    concurrency concurrency;
    bool own_policy;         /* it has a key `on_error`. Factories without one share the job's allowance */
    uint64_t tolerated;      /* how many failed events that key allows */
    tailored_type *tailored; /* what holds its type, if that has a TAILOR. It owns that */
};

#define DECLARATION(declared, index) ((declaration *)(declared)->declarations->pdata[index])

/* Finds its type and checks its keys. The section must outlive it. A TAILOR isn't called. */
declared_factory *declared_factory_new(const section *from, vsp_error **error);
/* The same, but it is. The further arguments are as for type_tailor(). */
declared_factory *declared_factory_new_in_job(const section *from, const vsp_job *job, const GPtrArray *varied,
                                              vsp_error **error);
/* One that reads the table `from` and makes `to`, whatever its type calls them. */
declared_factory *declared_factory_new_conversion(const section *made, const vsp_factory_type *type, const char *from,
                                                  const char *to, vsp_error **error);
/* One that declares nothing yet. */
declared_factory *declared_factory_alloc(const section *from, const vsp_factory_type *type, const char *name,
                                         factory_role role);
void declared_factory_free(declared_factory *self);
/* Whether a section of that type may have the key. */
bool type_has_key(const vsp_factory_type *type, const char *key);
/* By the name that the type gives it. NULL if there is none. */
declaration *declaration_find(const declared_factory *self, const char *name);
/* A usage error at the key that binds the declaration. Returns false. */
bool declaration_refuse(const declaration *self, const declared_factory *of, vsp_error **error, const char *format, ...)
    VSP_PRINTF(4);

#endif
