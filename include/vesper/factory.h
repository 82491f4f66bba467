/* What the macros of declare.h expand to, and what a factory can do while its job is planned. */
#ifndef VESPER_FACTORY_H
#define VESPER_FACTORY_H

#include <stdio.h>

#include <vesper/table.h>

VSP_BEGIN_DECLS

/* A factory while the plan is made. SETUP(function) names a vsp_setup_function, which may refuse the job. It is called
 * after the set-up of everything upstream. */
typedef struct vsp_setup vsp_setup;
typedef bool (*vsp_setup_function)(vsp_setup *setup, vsp_error **error);

VSP_API const vsp_params *vsp_setup_params(const vsp_setup *setup);
/* Whether an optional input or condition is there. */
VSP_API bool vsp_setup_has(const vsp_setup *setup, const char *name);
/* Reads what the source said of its events with vsp_source_set_property(). False if it didn't. */
VSP_API bool vsp_setup_property(const vsp_setup *setup, const char *name, double *value);
/* Withdraws an output, "NAME", or one of its columns, "NAME.COLUMN". The factory may still write it, but nothing else
 * sees it. False if there is no such thing. */
VSP_API bool vsp_setup_omit(vsp_setup *setup, const char *name);
/* Withdraws a column, "NAME.COLUMN", that the factory neither writes nor reads, so that it takes no memory. */
VSP_API bool vsp_setup_drop(vsp_setup *setup, const char *name);
/* What the job has given for an input: the name of its table of that index, or for columns that of their number of that
 * index, such as "hits.cov[2]". NULL past the last. It lives as long as the plan. */
VSP_API const char *vsp_setup_given(const vsp_setup *setup, const char *name, size_t index);
/* The type that the job's table has for that number of a COLUMN, or 0 past the last. */
VSP_API vsp_type vsp_setup_given_type(const vsp_setup *setup, const char *name, size_t index);
/* Lets a COLUMN be one of text. Its values are then the index of each text among the `categories`, or their count for
 * any other text. Those end in NULL, and are copied. False if the job has given numbers. */
VSP_API bool vsp_setup_categorize(vsp_setup *setup, const char *name, const char *const *categories);
/* Gives a parameter whose default is COMPUTED a copy of its values, of which there is one unless it is a list. False if
 * there is no such parameter. */
VSP_API bool vsp_setup_compute(vsp_setup *setup, const char *name, const void *values, size_t count);
/* Keeps `state` for vsp_state() and vsp_native_state(), which many threads call at once. `destroy` may be NULL. */
VSP_API void vsp_setup_keep(vsp_setup *setup, void *state, void (*destroy)(void *));
/* What has been kept, or NULL. A FINISH starts with what its factory has kept. */
VSP_API void *vsp_setup_kept(const vsp_setup *setup);

/* Where an unbroken stretch of a block, a run or the job begins or ends: see BEGIN_RUN() and its kin. Vesper allocates
 * it. None of the factory's events runs during the call. */
typedef struct vsp_boundary {
    vsp_level level;
    uint32_t run, block; /* 0 where the stretch has several */
    const vsp_params *params;
    void *shared;        /* what the set-up kept */
    void *const *states; /* each worker's STATE, or the only one */
    size_t state_count;
} vsp_boundary;
typedef bool (*vsp_boundary_function)(const vsp_boundary *at, vsp_error **error);
/* SAVE(function) writes a factory's state for a checkpoint, and LOAD(function) reads it when the job is resumed. */
typedef bool (*vsp_state_function)(const vsp_boundary *at, FILE *file, vsp_error **error);

/* The rest is filled and read by macros. It is part of the binary interface, so members are only ever added, at the end
 * of the structs that start with their size or that Vesper allocates. */

typedef enum vsp_item_kind {
    VSP_ITEM_END,
    VSP_ITEM_INPUT,
    VSP_ITEM_CONDITION,
    VSP_ITEM_SIZED,   /* detail: its rows in each event */
    VSP_ITEM_EMITTED, /* detail: what the emitting loop runs over */
    VSP_ITEM_UPDATE,
    VSP_ITEM_PARAM, /* detail: its default */
    VSP_ITEM_STATE, /* count: its size; or function: what makes it, and other_function: what destroys it */
    VSP_ITEM_LOCAL,
    VSP_ITEM_TEAM,
    VSP_ITEM_HELP,
    VSP_ITEM_SETUP,
    VSP_ITEM_STEP,
    VSP_ITEM_REPEAT, /* detail: the limit */
    VSP_ITEM_END_REPEAT,
    VSP_ITEM_LIBRARY, /* name: the operation; detail: its arguments */
    VSP_ITEM_CPU,
    VSP_ITEM_NATIVE,  /* name: the kind of device */
    VSP_ITEM_NEEDS,   /* detail: as the key `needs` */
    VSP_ITEM_CODELET, /* function: a struct starpu_codelet */
    VSP_ITEM_SERIAL,  /* count: 1 if in order */
    VSP_ITEM_RESOURCE,
    VSP_ITEM_BEGIN_CALL, /* count: the vsp_level */
    VSP_ITEM_END_CALL,
    VSP_ITEM_PREPARE, /* function: a vsp_factory_type */
    VSP_ITEM_FINISH,
    VSP_ITEM_SAVE,
    VSP_ITEM_LOAD,
    VSP_ITEM_TAILOR,
} vsp_item_kind;

enum {
    VSP_ITEM_IS_OPTIONAL = 1,
    VSP_ITEM_IS_LIST = 2,
    VSP_ITEM_IS_SCRATCH = 4,
    VSP_ITEM_IS_OBJECT = 8,  /* detail: the object's C type */
    VSP_ITEM_IS_RANDOM = 16, /* the events, with the factory's key */
    VSP_ITEM_IS_FILTER = 32,
    VSP_ITEM_IS_UNFOLD = 64,
    VSP_ITEM_IS_FOLD = 128,
    VSP_ITEM_IS_PARENT = 256,
    VSP_ITEM_IS_COLUMN = 512,
    VSP_ITEM_IS_SEVERAL = 1024, /* columns of one table */
    VSP_ITEM_MAY_BE_FILE = 2048,
};

typedef struct vsp_item {
    vsp_item_kind kind;
    uint32_t flags;
    const char *name;
    const vsp_schema *schema;
    const char *detail;
    const char *help;
    vsp_type type;
    uint32_t count;
    const struct vsp_step *step;
    void (*function)(void), (*other_function)(void);
} vsp_item;

typedef struct vsp_call {
    void *const *arguments;
    void *state;
    const uint32_t *active; /* the events whose entry equals `round` take part. NULL if all do */
    uint32_t *asked;
    uint32_t events, round;
    uint32_t failed;
    uint32_t *at;    /* the event that a host factory has in hand, for whoever watches it */
    uint32_t single; /* for a host factory: every event takes part, and has one row of each table */
    void (*around)(struct vsp_call *call, bool ended); /* if not NULL, it is told of each event of a host factory */
} vsp_call;

typedef enum vsp_step_kind {
    VSP_STEP_PORTABLE = 1,
    VSP_STEP_CPU,
    VSP_STEP_PER_EVENT,
} vsp_step_kind;

/* What a step's code may do, besides writing its tables. */
#define VSP_I_MAY_FAIL 1
#define VSP_I_MAY_DEFER 2
#define VSP_I_MAY_THROW 4

/* The compiler leaves one of these in the plugin wherever vsp_fail(), vsp_fail_here() or vsp_defer() is expanded. */
typedef struct vsp_i_mark {
    const char *function; /* that it stands in, or NULL if that isn't known */
    size_t effect;
} vsp_i_mark;

typedef struct vsp_step {
    size_t size;
    const char *name;
    vsp_step_kind kind;
    const vsp_item *items;
    void (*run[3])(vsp_call *call);      /* for any CPU, for AVX2 and for AVX-512; the last two may be NULL */
    uint32_t effects;                    /* those that need no mark */
    const vsp_i_mark *marks, *marks_end; /* all of the plugin's */
} vsp_step;

typedef struct vsp_factory_type {
    size_t size;
    const char *name;
    const vsp_item *items;
    const char *file;                  /* what the compiler was given */
    const char *sources, *sources_end; /* pairs of a file's name and its text, each ending in a zero */
    const char *build;                 /* the record of that file's compilation, or NULL */
} vsp_factory_type;

/* `vesper build` and `vesper compile` put a record into each object: pairs of a key and a value, each ending in a zero,
 * up to an empty key.
 *
 *   "file PATH"                   the SHA-256 of a source, a header or an object. PATH is from the plugin's folder
 *   "include SPELLING\nINCLUDER"  the name of the header that the compiler took
 *   "macros NAME"                 what devices get of a header that isn't embedded, or of the "<command line>"
 *   "digest"                      of the files and the options, where all that goes into the plugin is known
 *   "command"                     that built it
 */
VSP_API void vsp_i_register_build(const char *record);

typedef struct vsp_emitter {
    uint32_t rows, capacity;
    uint32_t event, events;
    uint32_t last, limit; /* the last iteration that emitted, and the first of the next event */
    uint32_t disordered;
    const uint32_t *over; /* the offsets of the table looped over, or NULL for events */
    uint32_t *offsets;
} vsp_emitter;

typedef struct vsp_view {
    const uint32_t *offsets;
    const uint32_t *shape;   /* the rank, then the sizes */
    const uint32_t *parents; /* of a table of the level above: its event for each of the batch's */
    vsp_emitter *emitter;
    uint32_t events, present, hint, base;
    uint32_t apart; /* its events aren't the batch's */
} vsp_view;

VSP_API bool vsp_i_grow(vsp_emitter *emitter, void *view, size_t rows);
VSP_API void vsp_i_fail(vsp_call *call, uint32_t event, const char *format, ...) VSP_PRINTF(3);
VSP_API void vsp_i_spill(const volatile void *cell, uint64_t bits) __attribute__((cold));
VSP_API vsp_text vsp_i_keep_text(vsp_call *call, const char *chars);
VSP_API void *vsp_i_temporary(vsp_call *call, size_t size);

VSP_END_DECLS

#endif
