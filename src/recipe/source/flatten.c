#include "recipe/source/flatten.h"

#include "base/code.h"
#include "recipe/source/tokens.h"

typedef struct {
    const vsp_factory_type *type;
    const char *record; /* what `vesper build` has noted, or NULL after a plain compiler */
    GString *to;
    GPtrArray *open;    /* the texts being included */
    GHashTable *macros; /* the tokens of each object-like macro so far */
} flattener;

/* A file's name and what devices see of it: its embedded text, or else the macros that the record has of it. */
typedef struct {
    const char *name, *text;
} source;

static source find_by_name(const flattener *self, const char *wanted)
{
    for (const char *name = self->type->sources; name < self->type->sources_end; name = pair_next(name)) {
        if (g_str_equal(name, wanted))
            return (source){name, pair_value(name)};
    }

    g_autofree char *key = g_strconcat("macros ", wanted, NULL);
    const char *text = code_record_find(self->record, key);
    return (source){text ? text - strlen(wanted) - 1 : NULL, text};
}

/* Where the record doesn't tell, a header is looked for beside its includer, and then by the end of its path. Sets
 * `is_ambiguous` if the folders of -I would decide. */
static source find_by_spelling(const flattener *self, const char *includer, const char *wanted, bool is_quoted,
                               bool *is_ambiguous)
{
    g_autofree char *folder = g_path_get_dirname(includer), *joined = resolve_path(folder, wanted);
    g_autofree char *beside = g_canonicalize_filename(joined, "/"), *ending = g_canonicalize_filename(wanted, "/");
    source found = {0};
    bool differ = false;

    for (const char *name = self->type->sources; name < self->type->sources_end; name = pair_next(name)) {
        g_autofree char *path = g_canonicalize_filename(name, "/");
        if (is_quoted && g_str_equal(path, beside))
            return (source){name, pair_value(name)};
        if (!g_str_has_suffix(path, ending))
            continue;
        differ |= found.text && !g_str_equal(found.text, pair_value(name));
        found = (source){name, pair_value(name)};
    }
    *is_ambiguous = differ;
    return found;
}

static unsigned line_of(source file, const char *at)
{
    unsigned line = 1;

    for (const char *text = file.text; text < at; text++)
        line += *text == '\n';
    return line;
}

static void mark_line(const flattener *self, source file, const char *at)
{
    g_autofree char *escaped = g_strescape(file.name, NULL);

    g_string_append_printf(self->to, "\n#line %u \"%s\"\n", line_of(file, at), escaped);
}

/* The name of the file that the host's compiler entered for that spelling, or NULL. A compiler enters a guarded header
 * only once, so another includer's answer will do. */
static const char *recorded_include(const flattener *self, const char *includer, const char *spelling)
{
    g_autofree char *start = g_strconcat("include ", spelling, "\n", NULL), *key = g_strconcat(start, includer, NULL);
    const char *found = code_record_find(self->record, key);

    for (const char *each = self->record; !found && each && *each; each = pair_next(each))
        found = g_str_has_prefix(each, start) ? pair_value(each) : NULL;
    return found;
}

static void add_file(flattener *self, source file);

/* `spelling` is "a.h" or <a.h>, with those marks. */
/* NOLINTNEXTLINE(misc-no-recursion): headers nest, and none is entered twice */
static void include(flattener *self, source includer, const char *spelling)
{
    bool is_quoted = *spelling == '"', is_ambiguous = false;
    g_autofree char *wanted = g_strndup(spelling + 1, strcspn(spelling + 1, "\">"));
    bool ours = g_str_equal(wanted, "vesper.h") || g_str_has_prefix(wanted, "vesper/");
    const char *name = recorded_include(self, includer.name, spelling);
    source found = name ? find_by_name(self, name) : (source){0};

    if (!name)
        found = find_by_spelling(self, includer.name, wanted, is_quoted, &is_ambiguous);
    if (is_ambiguous)
        g_string_append_printf(self->to, "#error \"The -I options decide which %s is meant. Use vesper build.\"",
                               wanted);
    else if (found.text && !g_ptr_array_find(self->open, found.text, NULL))
        add_file(self, found);
    else if (!found.text && !ours && !name && is_quoted)
        g_string_append_printf(
            self->to, "#error \"%s is not embedded. Write VSP_HEADER; in it, or include it under #ifndef VSP_DEVICE.\"",
            wanted);
}

/* Any other compiler leaves no word of its -D options, or of the headers that aren't embedded. So a condition can't be
 * trusted on a macro that the text itself has neither defined nor undefined. These lines refuse it, if it is reached.
 */
/* NOLINTNEXTLINE(misc-no-recursion): no macro is entered twice */
static void refuse_unknown(const flattener *self, const char *directive, char **tokens, GHashTable *seen, bool expands)
{
    for (char **token = tokens; *token; token++) {
        bool is_only_named = !expands || (token > tokens && g_str_equal(token[-1], "defined")) ||
                             (token > tokens + 1 && g_str_equal(token[-2], "defined"));
        if (g_str_has_prefix(*token, "__has_"))
            return;
        if (!(g_ascii_isalpha(**token) || **token == '_') || is_platform_macro(*token) ||
            g_strv_contains((const char *const[]){"defined", "true", "false", NULL}, *token))
            continue;
        g_string_append_printf(
            self->to,
            "#%s !defined %s && !defined VSP_I_UNDEFINED_%s\n#error \"A -D option or a header may "
            "have set %s for the CPU. Build with vesper build or vesper compile, which pass that on to devices.\"\n%s",
            directive, *token, *token, *token, g_str_equal(directive, "if") ? "#endif\n" : "");
        char **meaning = is_only_named ? NULL : g_hash_table_lookup(self->macros, *token);
        if (meaning && g_hash_table_add(seen, meaning) && g_hash_table_size(seen) < 100)
            refuse_unknown(self, directive, meaning, seen, true);
    }
}

/* Whether the condition is that of a header's guard, which the next line defines. */
static bool is_guard(char **tokens, const char *after)
{
    const char *next = skip_blank(after, strchr(after, 0));
    g_auto(GStrv) line = split_tokens(next, skip_directive(next));
    guint count = g_strv_length(line);

    return count >= 3 && *line[0] == '#' && g_str_equal(line[1], "define") &&
           g_strv_contains((const char *const *)tokens, line[2]) &&
           (count == 3 || g_regex_match_simple("_(H|HH|HPP|INCLUDED)_*$", line[2], 0, 0));
}

/* What goes in front of a directive where there is no record. `tokens` are those after its "#". */
static void guard_against_options(const flattener *self, const char *end, char **tokens)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    bool is_negative = g_str_equal(*tokens, "ifndef") || (g_str_equal(*tokens, "if") && *tokens[1] == '!');

    if (g_str_equal(*tokens, "undef")) {
        g_string_append_printf(self->to, "#define VSP_I_UNDEFINED_%s\n", tokens[1]);
    } else if (g_str_has_prefix(*tokens, "elif")) {
        refuse_unknown(self, "elif", tokens + 1, seen, g_str_equal(*tokens, "elif"));
    } else if (g_str_has_prefix(*tokens, "if") && !(is_negative && is_guard(tokens, end))) {
        refuse_unknown(self, "if", tokens + 1, seen, g_str_equal(*tokens, "if"));
    }
}

/* Returns the end of the directive, having dealt with it. Sets `once` at a #pragma once. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static const char *take_directive(flattener *self, source file, const char *at, bool *once)
{
    const char *end = skip_directive(at);
    g_auto(GStrv) tokens = split_tokens(at + 1, end);
    bool has_operand = tokens[0] && tokens[1];

    if (has_operand && g_str_equal(*tokens, "include")) {
        char **meaning = g_hash_table_lookup(self->macros, tokens[1]);
        g_autofree char *spelling = g_strjoinv("", meaning ? meaning : tokens + 1);
        if (*spelling == '"' || *spelling == '<')
            include(self, file, spelling);
        else
            g_string_append(self->to, "#error \"Devices can't tell which header this is. Write its name here.\"");
    } else if (has_operand && g_str_equal(*tokens, "pragma") && g_str_equal(tokens[1], "once") && !*once) {
        unsigned number = g_str_hash(file.text);
        g_string_append_printf(self->to, "#ifndef VSP_I_ONCE_%u\n#define VSP_I_ONCE_%u", number, number);
        *once = true;
    } else {
        if (has_operand && g_str_equal(*tokens, "define") && *skip_token(operand_of(at + 1, end)) != '(')
            g_hash_table_insert(self->macros, g_strdup(tokens[1]), g_strdupv(tokens + 2));
        if (has_operand && !self->record)
            guard_against_options(self, end, tokens);
        g_string_append_len(self->to, at, end - at);
    }
    /* After every directive, since it may end a part that was left out, line marks and all. */
    mark_line(self, file, end);
    return end;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void add_file(flattener *self, source file)
{
    const char *at = file.text;
    bool once = false;

    g_ptr_array_add(self->open, (void *)file.text);
    mark_line(self, file, at);
    at += g_str_has_prefix(at, "\xef\xbb\xbf") ? 3 : 0;
    for (const char *end; *at; at = end) {
        end = skip_token(at);
        if (*at == '#') {
            end = take_directive(self, file, at, &once);
        } else if (is_word(at, end, "VSP_HOST_FACTORY") || is_word(at, end, "VSP_CPU_STEP") ||
                   is_word(at, end, "VSP_PREDICATE") || is_word(at, end, "VSP_PACK") ||
                   is_word(at, end, "VSP_UNPACK")) {
            end = skip_definition(end);
            mark_line(self, file, end);
        } else {
            g_string_append_len(self->to, at, end - at);
        }
    }
    g_string_append(self->to, once ? "\n#endif\n" : "\n");
    g_ptr_array_remove(self->open, (void *)file.text);
}

void flatten_factory(const vsp_factory_type *type, GString *to)
{
    g_autoptr(GPtrArray) open = g_ptr_array_new();
    g_autoptr(GHashTable) macros = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_strfreev);
    flattener self = {type, type->build, to, open, macros};
    source options = find_by_name(&self, "<command line>"), file = find_by_name(&self, type->file);

    if (options.text)
        add_file(&self, options);
    if (file.text)
        add_file(&self, file);
}
