/* Working out which memory the pointers of a kernel and its helpers point into.
 *
 * It follows each pointer from where it starts: a table, a team's memory, a VSP_CONSTANT or a local variable. It reads
 * tokens and knows no types, so it can miss one. The device's compiler then refuses the pointer: no result is wrong. */
#ifndef RECIPE_SOURCE_POINTERS_H
#define RECIPE_SOURCE_POINTERS_H

#include "base/base.h"

/* Letters, so that a string has those of a function's parameters. */
typedef enum {
    MEMORY_PRIVATE = 'p', /* also of what is no pointer, or says its own memory */
    MEMORY_GLOBAL = 'g',
    MEMORY_LOCAL = 'l',
    MEMORY_CONSTANT = 'c',
} memory_kind;

/* A function as it is called with one choice of memory for its parameters. */
typedef struct {
    memory_kind result;
    GHashTable *variables; /* the memory of its own pointers that isn't private, by "LINE NAME" */
    bool is_result_open;   /* it is a pointer that doesn't say its memory */
    bool is_impossible;    /* it gives a private pointer to what takes only others, such as an atomic operation */
    unsigned reading;      /* the latest that has gone through it */
} function_use;

/* For each function's name, and for "kernel NAME", a table of its uses by their parameters' memories, without the
 * private ones at the end. Each has the use "", in which all are private. `text` comes from flatten_factory(). */
GHashTable *pointers_follow(const char *text);

#endif
