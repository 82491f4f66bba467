/* Walking through the tokens of expand_macros(), by their brackets and commas. */
#ifndef RECIPE_SOURCE_SPANS_H
#define RECIPE_SOURCE_SPANS_H

#include "recipe/source/expand.h"

typedef struct {
    const token *at, *end;
} token_span;

#define IS_ONE_OF(text, ...) g_strv_contains((const char *const[]){__VA_ARGS__, NULL}, text)

static inline bool is(const token *at, const token *end, const char *text)
{
    return at < end && g_str_equal(at->text, text);
}

static inline bool is_name(const token *at, const token *end)
{
    return at < end && (g_ascii_isalpha(*at->text) || *at->text == '_');
}

/* Past this token, or past the bracket that closes it. */
static inline const token *skip(const token *at, const token *end)
{
    for (int depth = 0; at < end;) {
        char mark = *at++->text;
        depth += (mark == '(' || mark == '[' || mark == '{') - (mark == ')' || mark == ']' || mark == '}');
        if (depth <= 0)
            break;
    }
    return at;
}

static inline token_span inside(const token *bracket, const token *end)
{
    return (token_span){MIN(bracket + 1, end), MAX(skip(bracket, end) - 1, MIN(bracket + 1, end))};
}

/* Up to the first of those marks outside brackets. */
static inline token_span until(const token *at, const token *end, const char *marks)
{
    token_span found = {at, at};

    while (found.end < end && !strchr(marks, *found.end->text))
        found.end = skip(found.end, end);
    return found;
}

static inline token_span take_argument(token_span *list)
{
    token_span first = until(list->at, list->end, ",");

    list->at = MIN(first.end + 1, list->end);
    return first;
}

#endif
