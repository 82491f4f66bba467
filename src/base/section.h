/* One section of a job: its keys as text, each with the place where it was set. */
#ifndef BASE_SECTION_H
#define BASE_SECTION_H

#include "base/base.h"

enum {
    LONGEST_LIST = 100000
};

typedef enum {
    SECTION_JOB,
    SECTION_SOURCE,
    SECTION_CONDITION,
    SECTION_FACTORY,
    SECTION_SINK,
    SECTION_DEFINE, /* these three hold expressions, which expr/ turns into factories */
    SECTION_FILTER,
    SECTION_TABLE,
    SECTION_VARIATION,
    SECTION_KINDS
} section_kind;

typedef struct {
    char *key, *value;
    char *place;  /* "job.ini:14", or "-P a.b" */
    char *folder; /* what its paths are relative to, or NULL */
    bool overrides;
    char *written; /* the expression that the value has taken the place of, or NULL */
} setting;

typedef struct {
    section_kind kind;
    char *name, *place;
    GPtrArray *settings;
    bool is_generated;     /* it is a factory that stands for expressions */
    vsp_receiver receiver; /* for a sink that is the program's function */
    void *receiver_data;
    /* For one that the program has given arrays or a stream: the type that serves them, and what that needs. Copies of
     * the section share it. */
    const void *given_type;
    GBytes *given;
    char *_Atomic bad_request; /* the first wrong vsp_param_*() call on its parameters, as a message */
} section;

const char *section_kind_name(section_kind kind);
section *section_new(section_kind kind, const char *name, const char *place);
section *section_copy(const section *original);
void section_free(section *self);
/* Whether it is [source] rather than [source NAME]. */
bool is_first_source(const section *self);

/* What a variation makes again is named as the original, then "@" and its label. This gives the original's name, which
 * lives at least as long as the one given. */
const char *nominal_name(const char *name);

/* Keys match in any letter case. */
const setting *section_find(const section *self, const char *key);
/* The value without its quotes, for the caller to free. NULL if it is unset or empty. */
char *section_text(const section *self, const char *key);
/* The key's place, or the section's if it isn't set. */
const char *section_place(const section *self, const char *key);
void section_set(section *self, const setting *value);
void section_unset(section *self, const char *key);
/* A usage error at that key's place. Returns false. */
bool section_refuse(const section *self, const char *key, vsp_error **error, const char *format, ...) VSP_PRINTF(4);

char *unquote(const char *text);
/* Refuses a text that could be split into more than LONGEST_LIST values. The message names no place. */
bool check_list_length(const char *text, vsp_error **error);
/* Splits at each ";" outside quotes, trims, unquotes and drops what is empty. */
char **split_list(const char *text);

#endif
