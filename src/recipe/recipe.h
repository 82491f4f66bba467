/* recipe/ owns the description of what a factory's task does: its tables, and a typed list of steps on them. A recipe
 * is built once and checked once, while the job is planned, and is constant from then on. No device appears in it.
 *
 *   recipe.h   the list, and what each step may do
 *   build.h    makes the list from a factory's items
 *   size.h     parses a table's declared size
 *   bounds.h   works out from the list how many rows each table may have in a batch
 *   work.h     the tables and failures of one attempt at a recipe
 *   source/    reads a plugin's embedded text, for the checks that no compiler makes
 *
 * Only plan/ builds recipes. The back ends walk them, and any later layer may read them. */
#ifndef RECIPE_RECIPE_H
#define RECIPE_RECIPE_H

#include <vesper/native.h>

#include "base/params.h"
#include "table/table.h"

enum {
    NO_TABLE = -1,
    NO_PORT = -1
};

typedef struct {
    char *name;
    const layout *layout;
    int port;    /* which of the task's tables it is, or NO_PORT for scratch */
    bool made;   /* the task makes it, and doesn't only read it */
    bool whole;  /* it is a condition or a fold, which is one event however many the batch has */
    bool absent; /* it stands in for an optional input that the job lacks, and is empty scratch */
    bool keyed;  /* its view's shape carries the recipe's key for random numbers */
    bool above;  /* it belongs to the level above, whose events the recipe's map names */
    bool shaped; /* a STEP_SHAPE gives each event `scale` rows for each row of the table `like`, and `extra` more */
    int like;
    uint32_t scale, extra;
    int over; /* for an emitted table: the table whose rows emit, or NO_TABLE if events do */
} recipe_table;

/* Whether its events are the task's. */
static inline bool recipe_table_has_events(const recipe_table *self)
{
    return !self->whole && !self->above;
}

/* Whether it is the task's part of a fold that the job keeps. */
static inline bool recipe_table_is_part(const recipe_table *self)
{
    return self->whole && self->made && self->port != NO_PORT;
}

/* The columns of a map, which has a row for each event of a selection or of an unfolded level. */
enum {
    MAP_EVENT, /* the event's index among all those of its level, in ascending order */
    MAP_PARENT /* its parent's index in the level above */
};

/* Each kind names the member of recipe_step that describes it. */
typedef enum {
    STEP_SHAPE,   /* table: gives it its rows and offsets */
    STEP_ZERO,    /* table: clears its rows */
    STEP_CALL,    /* call: runs a kernel or a host function of the author's */
    STEP_REPEAT,  /* repeat: runs the calls that follow it in rounds */
    STEP_SCAN,    /* library */
    STEP_SUM,     /* library */
    STEP_COMPACT, /* library */
    STEP_GROUP,   /* library */
    STEP_SORT,    /* library */
    STEP_BIN,     /* library */
    STEP_CONVERT, /* library: turns a column into doubles */
    STEP_GATHER,  /* library: carries a table over to other events */
    STEP_HOST,    /* host: runs a function of Vesper's own */
    STEP_NATIVE,  /* native: runs the author's code for one kind of device */
    STEP_CODELET, /* codelet: runs a StarPU codelet of the author's */
} step_kind;

/* What a step may do besides writing the rows that it has been given. */
enum {
    MAY_FAIL = 1 << 0,  /* it may fail an event, on any back end */
    MAY_THROW = 1 << 1, /* it is C++, so on the CPU an exception may fail an event */
    MAY_DEFER = 1 << 2, /* it may complete after it has returned */
    EMITS = 1 << 3,     /* the number of rows that it makes is known only once it has run */
    REPEATS = 1 << 4,   /* it is a repeat, or a call within one */
    FOLDS = 1 << 5,     /* it adds to a fold */
    IS_NATIVE = 1 << 6, /* it enqueues work of its own, which can't see that an earlier kernel has gone wrong */
    SORTS = 1 << 7,     /* on a device it may stop the task, to run again with more passes */
};
typedef unsigned step_effects;

/* An item of the author's, bound to the recipe's tables or to a parameter. */
typedef struct {
    const vsp_item *item;
    int table;        /* the first of `count` tables */
    uint32_t count;   /* 1 for a table, any number for a list of them, and 0 for anything else */
    uint32_t *before; /* for each table and each column of the item's schema, the bytes of a row stored before it */
    const param *param;
} argument;

typedef struct {
    const vsp_step *code;
    GArray *arguments;
    char **plain_terms; /* for host code that folds: see source/plain_adds.h */
    bool together;      /* a team of several threads works on each event or group */
    uint32_t team;      /* the threads of a team, or 0 for the usual number */
} call_step;

typedef struct {
    uint32_t limit;  /* the most rounds */
    uint32_t length; /* how many of the following steps make a round */
} repeat_step;

enum {
    COPY_ORIGIN = -1, /* a reference to the row that the new one comes from */
    COPY_RANGE = -2   /* the range of rows that a group comes from */
};

typedef struct {
    int from; /* a column, COPY_ORIGIN or COPY_RANGE */
    uint32_t to;
} column_copy;

/* The step reads `from_column` of the table `from`, and writes `to_column` of `to`, or else the columns in `copies`.
 *
 * STEP_BIN writes `to_column` of `bins`. STEP_GATHER gives `to` the rows that `from` has for the same events; each has
 * a map, unless it has all the events of its level. If it has `bins`, then `from` is of the level above, and the rows
 * are those in the range `from_column` of `bins`. */
typedef struct {
    int from, to, bins;
    uint32_t from_column, to_column;
    /* STEP_CONVERT takes `elements` numbers of each row's array, from `element` on. They become as many of the rows
     * that `to` has for that row, from `place` on. Text becomes its index among the `categories`. */
    uint32_t element, elements, place;
    const char *const *categories;
    int from_map, to_map;
    GArray *copies;
} library_step;

/* The state of a recipe that is running on the host. */
typedef struct cpu_task cpu_task;

typedef struct {
    void (*function)(cpu_task *task, const void *data);
    const void *data;
} host_step;

typedef struct {
    const struct starpu_codelet *code;
    GArray *arguments;
} codelet_step;

typedef struct {
    step_kind kind;
    step_effects effects;
    union {
        int table;
        call_step call;
        repeat_step repeat;
        library_step library;
        host_step host;
        vsp_native_function native;
        codelet_step codelet;
    };
} recipe_step;

typedef struct {
    const vsp_factory_type *type;
    const vsp_params *params;
    void *state; /* what the factory's set-up has kept */
    GArray *tables, *steps;
    step_effects effects; /* of all its steps together */
    uint32_t key[2];      /* for its random numbers */
    bool checked;         /* the CPU checks the indexes that its calls use */
    bool tolerant;        /* an event that fails is left out of later steps, and the task goes on */
    int map;              /* the table that tells each event's parent, or NO_TABLE */
} recipe;

#define TABLE_OF(recipe, index) AT((recipe)->tables, recipe_table, index)
#define STEP_OF(recipe, index) AT((recipe)->steps, recipe_step, index)
#define STEP_COUNT(recipe) ((recipe)->steps->len)
#define ARGUMENT_OF(arguments, index) AT(arguments, argument, index)

/* A recipe with no tables and no steps. */
recipe *recipe_new(const vsp_factory_type *type, const vsp_params *params);
void recipe_free(recipe *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(recipe, recipe_free)

/* Takes the table's name, and returns its index. */
int recipe_add_table(recipe *self, recipe_table table);
/* Takes the step's arrays, and adds to its effects all that follows from the step itself. */
void recipe_add_step(recipe *self, recipe_step step);

/* Returns NO_TABLE if it has no table of that name. */
int recipe_find(const recipe *self, const char *name);
/* Whether it has a STEP_CALL, and so needs the author's text compiled wherever that isn't machine code yet. */
bool recipe_has_calls(const recipe *self);
/* Whether a call may put off its work. No step may follow it then, and no table may move as it grows. */
bool recipe_allows_deferring(const recipe *self);
/* Whether each call that folds can be run on one range of a batch's events at a time, into a part for each range. */
bool recipe_folds_by_range(const recipe *self);

#endif
