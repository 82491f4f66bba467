#include "backend/adders.h"

#include "recipe/source/tokens.h"

/* The names whose use leads to vsp_atomic_add(). Those of functions have a value, and those of macros have none. */
typedef GHashTable adders;

static bool is_call(const char *word_end)
{
    return word_end[strspn(word_end, " \t\r\n")] == '(';
}

static bool adds(adders *known, const char *at, const char *end)
{
    for (; at < end; at = skip_token(at)) {
        g_autofree char *word = g_strndup(at, (size_t)(skip_token(at) - at));
        if (g_hash_table_contains(known, word))
            return true;
    }
    return false;
}

/* Finds a function's name, from just after VSP_FUNCTION. Its type may be a macro with brackets too. */
static const char *find_name(const char *at)
{
    while (*at && !((g_ascii_isalpha(*at) || *at == '_') && is_call(skip_token(at)) && !g_str_has_prefix(at, "VSP_") &&
                    !g_str_has_prefix(at, "__")))
        at = skip_token(at);
    return at;
}

static void note_if_it_adds(adders *known, const char *name, const char *end, bool is_function)
{
    const char *name_end = *name ? skip_token(name) : name;
    char *word = g_strndup(name, (size_t)(name_end - name));

    if (!g_hash_table_contains(known, word) && adds(known, name_end, end))
        g_hash_table_insert(known, word, is_function ? word : NULL);
    else
        g_free(word);
}

static void find_adders(adders *known, const char *at)
{
    for (const char *end; *at; at = end) {
        end = skip_token(at);
        if (*at == '#') {
            const char *word = end + strspn(end, " \t");
            end = skip_directive(at);
            if (g_str_has_prefix(word, "define"))
                note_if_it_adds(known, word + strlen("define") + strspn(word + strlen("define"), " \t"), end, false);
        } else if (is_word(at, end, "VSP_FUNCTION")) {
            const char *name = find_name(end);
            if (name[strcspn(name, ";{")] == '{')
                note_if_it_adds(known, name, skip_definition(name), true);
        }
    }
}

void adders_pass_kernel(GString *text)
{
    g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char *source = g_strdup(text->str);
    const char *declared = NULL;

    g_hash_table_insert(known, g_strdup("vsp_atomic_add"), NULL);
    for (guint before = 0; before < g_hash_table_size(known);) {
        before = g_hash_table_size(known);
        find_adders(known, source);
    }
    g_string_truncate(text, 0);
    for (const char *at = source, *end; *at; at = end) {
        end = skip_token(at);
        g_autofree char *word = g_strndup(at, (size_t)(end - at));
        g_string_append(text, word);
        if (g_str_equal(word, "VSP_FUNCTION"))
            declared = find_name(end);
        if (!g_hash_table_lookup(known, word) || !is_call(end))
            continue;

        const char *first = strchr(end, '(') + 1;
        g_string_append_len(text, end, first - end);
        end = first;
        first += strspn(first, " \t\r\n");
        /* One without arguments can reach no fold. */
        if (*first != ')' && !g_str_has_prefix(first, "void)"))
            g_string_append(text, at == declared ? "vsp_i_kernel vsp_i_k, " : "vsp_i_k, ");
    }
}

/* The index of the bracket that pairs with the one at `at`, or -1. `step` is 1 from an opening one, and else -1. */
static int find_partner(char *const *tokens, int at, int step)
{
    for (int depth = 0; at >= 0 && tokens[at]; at += step) {
        depth += (*tokens[at] == '(') - (*tokens[at] == ')');
        if (!depth)
            return at;
    }
    return -1;
}

static bool starts_statement(char *const *tokens, int at)
{
    static const char *const headers[] = {"if", "for", "while", "VSP_TEAM_FOR", NULL};

    if (!at || *tokens[at - 1] != ')')
        return at && (strchr(";{}", *tokens[at - 1]) || g_str_equal(tokens[at - 1], "else"));

    const int opening = find_partner(tokens, at - 1, -1);
    return opening > 0 &&
           (g_strv_contains(headers, tokens[opening - 1]) || g_str_has_prefix(tokens[opening - 1], "VSP_FOR_"));
}

bool adders_use_results(const char *text)
{
    g_auto(GStrv) tokens = split_tokens(text, strchr(text, 0));

    for (int i = 0, depth = 0; tokens[i]; i++) {
        depth += (*tokens[i] == '(') - (*tokens[i] == ')');
        if (!g_str_equal(tokens[i], "vsp_atomic_add"))
            continue;

        const int closing = find_partner(tokens, i + 1, 1);
        if (depth || !starts_statement(tokens, i) || closing < 0 || g_strcmp0(tokens[closing + 1], ";") != 0)
            return true;
    }
    return false;
}
