#include "recipe/source/expand.h"

#include <stdlib.h>

#include "recipe/source/tokens.h"

enum {
    DEEPEST = 64,
    MOST_STEPS = 1 << 22
};

typedef struct {
    char **tokens;     /* of its directive */
    char **parameters; /* points into `tokens`, and is NULL if it takes no arguments */
    char **body;
    bool is_expanding;
} macro;

typedef enum {
    TAKEN,
    NOT_YET_TAKEN,
    HOST_ONLY, /* under #ifndef VSP_DEVICE, which no device compiles */
    PASSED
} branch;

typedef struct {
    GHashTable *macros;
    GArray *branches; /* of the conditions that are open */
    GStringChunk *strings;
    bool guess, differs;
    unsigned depth, steps;
} expander;

static void macro_free(void *data)
{
    g_strfreev(((macro *)data)->tokens);
    g_free(data);
}

char *token_file(const token *self)
{
    g_autofree char *escaped = g_strndup(self->file + 1, MAX(strlen(self->file), 2) - 2);

    return g_strcompress(escaped);
}

static GArray *tokens_new(void)
{
    return g_array_new(false, false, sizeof(token));
}

static void expand(expander *self, const token *at, const token *end, GArray *to);

/* Adds each argument, expanded, and returns the place after the closing parenthesis. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST */
static const token *take_arguments(expander *self, const token *at, const token *end, GPtrArray *arguments)
{
    const token *first = at + 1;

    for (int depth = 0; at < end; at++) {
        depth += (*at->text == '(') - (*at->text == ')');
        if (!depth || (depth == 1 && *at->text == ',')) {
            g_ptr_array_add(arguments, tokens_new());
            expand(self, first, at, arguments->pdata[arguments->len - 1]);
            first = at + 1;
        }
        if (!depth)
            return at + 1;
    }
    return end;
}

/* Which argument the word stands for, or -1. */
static int parameter_index(const macro *of, const char *word)
{
    int index = 0;

    for (char **each = of->parameters; each && each + 1 < of->body; each++) {
        if (**each != ',' && **each != '.' && g_str_equal(*each, word))
            return index;
        if (**each == '.' && g_str_equal(word, "__VA_ARGS__"))
            return index;
        index += **each == ',';
    }
    return -1;
}

static void substitute(expander *self, const macro *of, token place, const GPtrArray *arguments, GArray *to)
{
    for (char **word = of->body; *word && self->steps + to->len < MOST_STEPS; word++) {
        int index = parameter_index(of, *word);
        guint last = g_str_equal(*word, "__VA_ARGS__") ? arguments->len : MIN((guint)index + 1, arguments->len);
        bool is_quoted = index >= 0 && *word[-1] == '#' && *word[-2] != '#';
        if (index < 0 || is_quoted) {
            place.text = is_quoted ? "\"\"" : g_string_chunk_insert_const(self->strings, *word);
            g_array_append_val(to, place);
            continue;
        }
        for (guint i = (guint)index; i < last; i++) {
            const GArray *argument = arguments->pdata[i];
            g_array_append_vals(to, &(token){",", place.file, place.line}, i > (guint)index);
            g_array_append_vals(to, argument->data, argument->len);
        }
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void expand(expander *self, const token *at, const token *end, GArray *to)
{
    self->depth++;
    while (at < end && self->steps++ < MOST_STEPS) {
        const token *name = at++;
        macro *found = self->depth < DEEPEST ? g_hash_table_lookup(self->macros, name->text) : NULL;
        if (!found || found->is_expanding || (found->parameters && (at == end || *at->text != '('))) {
            g_array_append_vals(to, name, 1);
            continue;
        }
        g_autoptr(GPtrArray) arguments = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
        g_autoptr(GArray) replacement = tokens_new();
        at = found->parameters ? take_arguments(self, at, end, arguments) : at;
        substitute(self, found, *name, arguments, replacement);
        found->is_expanding = true;
        if (replacement->len)
            expand(self, AT(replacement, token, 0), AT(replacement, token, replacement->len), to);
        found->is_expanding = false;
    }
    self->depth--;
}

static void define(expander *self, const char *at, const char *end)
{
    macro *added = g_new0(macro, 1);

    added->tokens = split_tokens(at, end);
    added->body = added->tokens + 2;
    if (*skip_token(operand_of(at, end)) == '(') {
        added->parameters = added->body + 1;
        while (*added->body && **added->body++ != ')')
            continue;
    }
    g_hash_table_replace(self->macros, added->tokens[1], added);
}

/* Macros that start with VSP_I_ are the flattener's own, and are the same for every compiler. */
static bool tells_compilers_apart(const char *name)
{
    return is_platform_macro(name) && !g_str_has_prefix(name, "VSP_I_");
}

/* Whether the condition tests a compiler's macro, or one of the author's that may stand for such a macro. */
static bool depends_on_compiler(const expander *self, char **words)
{
    while (*++words) {
        const macro *found = g_hash_table_lookup(self->macros, *words);
        if (tells_compilers_apart(*words))
            return true;
        for (char **word = found ? found->body : NULL; word && *word; word++) {
            if (tells_compilers_apart(*word) || g_hash_table_contains(self->macros, *word))
                return true;
        }
    }
    return false;
}

static bool is_for_host_only(char **words)
{
    g_autofree char *text = g_strjoinv("", words);

    return g_strv_contains(
        (const char *const[]){"ifndefVSP_DEVICE", "if!definedVSP_DEVICE", "if!defined(VSP_DEVICE)", NULL}, text);
}

/* Decides `#ifdef A`, `#if defined A`, `#if 0` and `#if A` for a number, and their negations. */
static bool holds(const expander *self, char **words)
{
    bool asks_if_defined = g_str_has_suffix(*words, "def"), is_negated = g_str_has_suffix(*words, "ndef");
    const char *operand = NULL;

    while (*++words) {
        if (**words == '!' && !operand)
            is_negated = !is_negated;
        else if (g_str_equal(*words, "defined"))
            asks_if_defined = true;
        else if (**words != '(' && **words != ')' && operand)
            return self->guess;
        else if (**words != '(' && **words != ')')
            operand = *words;
    }

    const macro *found = operand ? g_hash_table_lookup(self->macros, operand) : NULL;
    if (!operand || (!found && tells_compilers_apart(operand)))
        return self->guess != is_negated;
    if (asks_if_defined)
        return (found != NULL) != is_negated;
    if (found && !(found->body[0] && g_ascii_isdigit(*found->body[0]) && !found->body[1]))
        return self->guess;
    return (strtoull(found ? *found->body : operand, NULL, 0) != 0) != is_negated;
}

static bool is_active(const expander *self)
{
    return !self->branches->len || *AT(self->branches, branch, self->branches->len - 1) == TAKEN;
}

static branch decide(expander *self, char **words)
{
    if (self->guess && is_for_host_only(words))
        return HOST_ONLY;
    self->differs |= depends_on_compiler(self, words);
    return g_str_equal(*words, "else") || holds(self, words) ? TAKEN : NOT_YET_TAKEN;
}

static void take_condition(expander *self, char **words)
{
    branch *last = self->branches->len ? AT(self->branches, branch, self->branches->len - 1) : NULL;

    if (g_str_has_prefix(*words, "if")) {
        branch first = !is_active(self) ? PASSED : decide(self, words);
        g_array_append_val(self->branches, first);
    } else if (last && g_str_equal(*words, "endif")) {
        g_array_set_size(self->branches, self->branches->len - 1);
    } else if (last && (*last == TAKEN || *last == PASSED)) {
        *last = PASSED;
    } else if (last) {
        self->differs |= *last == HOST_ONLY;
        *last = decide(self, words);
    }
}

static void flush(expander *self, GArray *pending, GArray *to)
{
    if (pending->len)
        expand(self, AT(pending, token, 0), AT(pending, token, pending->len), to);
    g_array_set_size(pending, 0);
}

static void take_directive(expander *self, const char *at, const char *end, token *place, GArray *pending, GArray *to)
{
    g_auto(GStrv) words = split_tokens(at, end);

    /* The flattener's own refusals are no branch of the author's. */
    if (!*words || (g_str_equal(*words, "elif") && g_strstr_len(at, end - at, "VSP_I_UNDEFINED_")))
        return;
    if (g_str_has_prefix(*words, "if") || g_str_has_prefix(*words, "el") || g_str_equal(*words, "endif")) {
        take_condition(self, words);
    } else if (g_str_equal(*words, "line") && words[1] && words[2]) {
        place->line = (unsigned)strtoul(words[1], NULL, 10) - 1;
        place->file = g_string_chunk_insert_const(self->strings, words[2]);
    } else if (is_active(self) && words[1] && g_str_equal(*words, "define")) {
        flush(self, pending, to);
        define(self, at, end);
    } else if (is_active(self) && words[1] && g_str_equal(*words, "undef")) {
        flush(self, pending, to);
        g_hash_table_remove(self->macros, words[1]);
    }
}

GArray *expand_macros(const char *text, bool guess, GStringChunk *strings, bool *differs)
{
    g_autoptr(GHashTable) macros = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, macro_free);
    g_autoptr(GArray) branches = g_array_new(false, false, sizeof(branch)), pending = tokens_new();
    expander self = {macros, branches, strings, guess};
    GArray *expanded = tokens_new();
    token place = {.file = "\"\"", .line = 1};

    for (const char *end; *text; text = end) {
        end = *text == '#' ? skip_directive(text) : skip_token(text);
        if (*text == '#') {
            take_directive(&self, text + 1, end, &place, pending, expanded);
        } else if (skip_blank(text, end) == text && is_active(&self)) {
            place.text = g_string_chunk_insert_len(strings, text, end - text);
            g_array_append_val(pending, place);
        }
        for (; text < end; text++)
            place.line += *text == '\n';
    }
    flush(&self, pending, expanded);
    *differs = self.differs;
    return expanded;
}
