#include "backend/address_spaces.h"

#include <stdlib.h>

#include "recipe/source/pointers.h"
#include "recipe/source/tokens.h"

/* A place in the text, with the line that a compiler counts there. */
typedef struct {
    const char *at;
    unsigned line;
} cursor;

/* A function's definition or declaration. */
typedef struct {
    cursor start;
    const char *parameters, *end; /* the first is at the opening parenthesis */
    bool is_kernel;
} definition;

static bool is_blank(const char *at)
{
    return *at == '#' || skip_blank(at, skip_token(at)) != at;
}

/* Goes past a token or a directive. */
static void advance(cursor *self)
{
    const char *start = self->at, *end = *start == '#' ? skip_directive(start) : skip_token(start);

    for (; self->at < end; self->at++)
        self->line += *self->at == '\n';
    if (g_str_has_prefix(start, "#line "))
        self->line = (unsigned)strtoul(start + strlen("#line "), NULL, 10) - 1;
}

static const char *next_code(const char *at)
{
    cursor next = {at};

    while (*next.at && is_blank(next.at))
        advance(&next);
    return next.at;
}

static const char *skip_brackets(const char *at)
{
    for (int depth = 0; *at; at = next_code(skip_token(at))) {
        depth += (*at == '(' || *at == '{') - (*at == ')' || *at == '}');
        if (depth <= 0)
            return skip_token(at);
    }
    return at;
}

/* Returns the name by which pointers_follow() knows it, or NULL if no function starts there. */
static char *read_definition(cursor start, definition *found)
{
    const char *word = start.at, *at = skip_token(word);

    *found = (definition){start, .is_kernel = is_word(word, at, "VSP_KERNEL") || is_word(word, at, "VSP_STEP")};
    if (!found->is_kernel && !is_word(word, at, "VSP_FUNCTION") && !is_word(word, at, "static"))
        return NULL;
    for (at = next_code(at); *at && !strchr(";{=", *at); at = next_code(skip_brackets(at))) {
        const char *after = next_code(skip_brackets(at));
        if (*at == '(' && (*after == '{' || *after == ';')) {
            word = found->is_kernel ? next_code(at + 1) : word;
            found->parameters = at;
            found->end = skip_brackets(after);
            return g_strdup_printf("%s%.*s", found->is_kernel ? "kernel " : "", (int)(skip_token(word) - word), word);
        }
        word = at;
    }
    return NULL;
}

static const char *qualifier_of(int memory)
{
    return memory == MEMORY_GLOBAL     ? " __global "
           : memory == MEMORY_LOCAL    ? " __local "
           : memory == MEMORY_CONSTANT ? " __constant "
                                       : "";
}

static void append_use(GString *to, const definition *of, const char *memories, const function_use *use)
{
    g_autoptr(GHashTable) done = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const char *const body = skip_brackets(of->parameters);
    gssize after_type = -1; /* where a qualifier would go in `to`, if a pointer were declared next */
    int depth = 0;

    g_string_append_printf(to, "\n#line %u\n%s", of->start.line, of->is_kernel ? "" : "__attribute__((overloadable)) ");
    for (cursor next = of->start; next.at < of->end;) {
        const cursor here = next;
        advance(&next);
        g_autofree char *word = g_strndup(here.at, (size_t)(next.at - here.at));
        g_autofree char *key = g_strdup_printf("%u %s", here.line, word);
        int memory = GPOINTER_TO_INT(g_hash_table_lookup(use->variables, key));

        if (memory && here.at > body && g_hash_table_add(done, g_steal_pointer(&key)) && after_type >= 0)
            g_string_insert(to, after_type, qualifier_of(memory));
        g_string_append(to, word);
        if (here.at == of->start.at && use->is_result_open)
            g_string_append(to, qualifier_of(use->result));
        depth += here.at >= of->parameters && here.at < body ? (*word == '(') - (*word == ')') : 0;
        if (*memories && (here.at == of->parameters || (depth == 1 && *word == ',')))
            g_string_append(to, qualifier_of(*memories++));
        if (!is_blank(here.at) && !strchr("*(", *word) && !strstr(word, "restrict") && !g_str_equal(word, "const"))
            after_type = *word == ',' ? -1 : (gssize)to->len;
    }
}

static bool needs_change(GHashTable *uses)
{
    const function_use *plain = g_hash_table_lookup(uses, "");

    return g_hash_table_size(uses) > 1 || plain->is_impossible || g_hash_table_size(plain->variables) ||
           (plain->is_result_open && plain->result != MEMORY_PRIVATE);
}

/* The uses are sorted, since the text is the key of the cache of kernels. */
static void append_uses(GString *to, const definition *of, GHashTable *uses)
{
    g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(uses), (GCompareFunc)strcmp);

    g_string_append(to, "\n#ifdef __OPENCL_VERSION__");
    for (const GList *key = keys; key; key = key->next) {
        const function_use *use = g_hash_table_lookup(uses, key->data);
        if (!use->is_impossible)
            append_use(to, of, key->data, use);
    }
    g_string_append_printf(to, "\n#else\n#line %u\n%.*s\n#endif\n", of->start.line, (int)(of->end - of->start.at),
                           of->start.at);
}

void append_with_address_spaces(GString *to, const char *source)
{
    g_autoptr(GHashTable) functions = pointers_follow(source);

    for (cursor next = {source, 1}; *next.at;) {
        const char *start = next.at;
        definition found;
        g_autofree char *name = read_definition(next, &found);
        GHashTable *uses = name ? g_hash_table_lookup(functions, name) : NULL;

        do
            advance(&next);
        while (name && next.at < found.end);
        if (uses && needs_change(uses)) {
            append_uses(to, &found, uses);
            g_string_append_printf(to, "#line %u\n", next.line);
        } else {
            g_string_append_len(to, start, next.at - start);
        }
    }
}
