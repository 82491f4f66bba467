/* An expression's text as a tree, and messages that point into that text. docs/expressions.md has the grammar. */
#ifndef EXPR_SYNTAX_H
#define EXPR_SYNTAX_H

#include "base/base.h"

enum {
    LONGEST_FORMULA = 4096, /* in bytes */
    DEEPEST_FORMULA = 100
};

typedef enum {
    TERM_INTEGER,
    TERM_REAL,
    TERM_NAME,
    TERM_SUBJECT,     /* a dot with nothing before it */
    TERM_FIELD,       /* `word` of its only part */
    TERM_OPERATOR,    /* `word`, between two parts or before one */
    TERM_CONDITIONAL, /* the value, the condition, and perhaps the other value */
    TERM_SUBSCRIPT,   /* what is subscripted, and then each index */
    TERM_SLICE,       /* what is sliced, the start and the end. Either of those may be NULL */
    TERM_CALL,        /* the function `word`, with its arguments and then its TERM_FOR clauses */
    TERM_FOR          /* names each of its first part's rows `word`. A second part is the condition after `if` */
} term_kind;

typedef struct {
    term_kind kind;
    char *word;
    unsigned from, until; /* the bytes of the text that a message about it underlines */
    unsigned depth;
    bool is_bracketed;
    int64_t integer;
    double real;
    GPtrArray *parts;
} term;

#define PART(of, index) ((const term *)(of)->parts->pdata[index])

typedef struct {
    char *place, *key, *text;
    const term *root;
    GPtrArray *terms; /* it owns them all */
} formula;

/* `place` and `key` say where the text was set. NULL for a mistake. */
formula *formula_parse(const char *place, const char *key, const char *text, vsp_error **error);
void formula_free(formula *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(formula, formula_free)
/* Sets a usage error that shows the line, with the term underlined. Returns false. */
bool formula_refuse(const formula *self, const term *at, const char *message, vsp_error **error);
/* Whether an expression can name it without backticks. */
bool is_identifier(const char *text);

#endif
