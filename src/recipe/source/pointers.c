#include "recipe/source/pointers.h"

#include "recipe/source/spans.h"

enum {
    DEEPEST = 200,
    MOST_USES = 10000,
    /* Private memory that comes from a parameter, and so may be another kind in another use. */
    MEMORY_LENT = 'o'
};

typedef enum {
    IS_VALUE,
    IS_ARRAY,
    IS_POINTER,      /* that says its memory */
    IS_OPEN_POINTER, /* that doesn't */
    IS_VIEW,
    IS_LIST_OF_VIEWS,
} variable_kind;

typedef struct {
    const token *name;
    variable_kind kind;
    memory_kind memory;
    int depth; /* of braces */
} variable;

typedef struct {
    token_span start, parameters, body;
    bool is_kernel;
} function;

typedef struct {
    GHashTable *functions, *uses;
    GArray *globals, *members;
    unsigned reading, depth, count;
} follower;

/* One use of a function, while it is gone through. */
typedef struct {
    follower *all;
    function_use *use;
    GArray *variables;
} scope;

static const token *after_member_mark(const token *at, const token *end)
{
    return is(at, end, ".") ? at + 1 : is(at, end, "-") && is(at + 1, end, ">") ? at + 2 : NULL;
}

static variable *find_in(const GArray *variables, const char *name)
{
    for (guint i = variables->len; i--;) {
        if (g_str_equal(AT(variables, variable, i)->name->text, name))
            return AT(variables, variable, i);
    }
    return NULL;
}

static memory_kind memory_named(const char *word)
{
    return IS_ONE_OF(word, "VSP_GLOBAL", "__global")       ? MEMORY_GLOBAL
           : IS_ONE_OF(word, "VSP_LOCAL", "__local")       ? MEMORY_LOCAL
           : IS_ONE_OF(word, "VSP_CONSTANT", "__constant") ? MEMORY_CONSTANT
                                                           : MEMORY_PRIVATE;
}

/* Reads a type and a name, or only the name after a comma, where `earlier` is the one before it. Returns the place
 * after the name, or NULL if this declares nothing. */
static const token *read_declaration(token_span text, const variable *earlier, variable *found)
{
    unsigned names = earlier != NULL, stars = 0;
    bool is_view = earlier && earlier->kind == IS_VIEW, is_bracketed = false;
    const token *at = text.at;

    *found = (variable){.memory = earlier && earlier->kind != IS_OPEN_POINTER ? earlier->memory : MEMORY_PRIVATE};
    for (; at < text.end; at++) {
        if (IS_ONE_OF(at->text, "return", "else", "do", "goto", "case", "typedef", "VSP_TEAM_ONCE"))
            return NULL;
        if (IS_ONE_OF(at->text, "VSP_IN", "VSP_OUT")) {
            is_view = ++names;
            at = skip(at + 1, text.end) - 1;
        } else if (memory_named(at->text) != MEMORY_PRIVATE) {
            found->memory = memory_named(at->text);
        } else if (is_name(at, text.end)) {
            found->name = at;
            names++;
        } else if (names && *at->text == '(' && is(at + 1, text.end, "*") && is(skip(at, text.end), text.end, "[")) {
            is_bracketed = true;
        } else if (!names || *at->text != '*') {
            break;
        }
        stars += *at->text == '*';
    }
    if (names < 2 || found->name != at - 1 || (at < text.end && !strchr(is_bracketed ? ")" : "=;,[(", *at->text)))
        return NULL;
    found->kind = is_view                                         ? IS_VIEW
                  : stars == 1 && is(at, text.end, "[")           ? IS_POINTER
                  : stars == 1 && found->memory == MEMORY_PRIVATE ? IS_OPEN_POINTER
                  : stars                                         ? IS_POINTER
                  : is(at, text.end, "[")                         ? IS_ARRAY
                                                                  : IS_VALUE;
    return at + is_bracketed;
}

static variable read_parameter(token_span text)
{
    variable found;

    if (!read_declaration(text, NULL, &found))
        return (variable){.memory = MEMORY_PRIVATE};
    if (found.kind == IS_ARRAY)
        found.kind = found.memory == MEMORY_PRIVATE ? IS_OPEN_POINTER : IS_POINTER;
    return found;
}

/* An item has its name first, or after a type. */
static variable read_item(token_span text)
{
    token_span fields = inside(text.at + 1, text.end), first = take_argument(&fields);
    const char *item = text.at < text.end ? text.at->text : "";
    variable found = {fields.at < fields.end ? fields.at : first.at, IS_VIEW, MEMORY_PRIVATE};

    if (!is_name(found.name, text.end))
        found.name = NULL;
    if (g_str_equal(item, "LOCAL"))
        return (variable){found.name, IS_POINTER, MEMORY_LOCAL};
    found.kind = IS_ONE_OF(item, "PARAM", "TEAM") ? IS_VALUE
                 : g_str_equal(item, "IN_LIST")   ? IS_LIST_OF_VIEWS
                                                  : IS_VIEW;
    return found;
}

/* Goes from a variable through its members and indexes, and returns what they end in. */
static variable follow_members(const scope *self, variable from, token_span *text)
{
    for (const token *member; text->at < text->end; text->at = member ? member + 1 : skip(text->at, text->end)) {
        member = after_member_mark(text->at, text->end);
        if (member ? member == text->end : *text->at->text != '[')
            break;
        if (!member)
            continue;

        const variable *known = find_in(self->all->members, member->text);
        if (from.kind == IS_LIST_OF_VIEWS)
            from.kind = g_str_equal(member->text, "at") ? IS_VIEW : IS_VALUE;
        else if (from.kind == IS_VIEW && !IS_ONE_OF(member->text, "rows", "count"))
            from = (variable){member, IS_POINTER, MEMORY_GLOBAL};
        else if (from.kind == IS_VIEW)
            from.kind = IS_VALUE;
        else if (known)
            from = *known;
        else
            from = (variable){member, IS_ARRAY, (int)from.memory == MEMORY_LENT ? MEMORY_PRIVATE : from.memory};
    }
    return from;
}

static const function_use *follow_call(scope *self, const token *name, const token *end);

/* That of the first pointer in an expression. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST */
static memory_kind memory_of(scope *self, token_span text)
{
    const token *const first = text.at, *choice = until(text.at, text.end, "?").end;

    for (text.at = choice < text.end ? choice : first; text.at < text.end;) {
        const token *word = text.at++;
        const bool is_address = word > first && *word[-1].text == '&';
        const variable *named = is_name(word, text.end) ? find_in(self->variables, word->text) : NULL;
        if (is_name(word, text.end) && is(text.at, text.end, "(")) {
            const function_use *called = follow_call(self, word, text.end);
            if (called && called->result != MEMORY_PRIVATE)
                return called->result;
            text.at = skip(text.at, text.end);
        } else if (*word->text == '[') {
            text.at = skip(word, text.end);
        } else if (*word->text == '(' &&
                   until(text.at, inside(word, text.end).end, "?").end < inside(word, text.end).end) {
            text.at = until(text.at, text.end, "?").end;
        } else if (named || (named = find_in(self->all->globals, word->text))) {
            const variable last = follow_members(self, *named, &text);
            if (is_address || last.kind != IS_VALUE)
                return last.memory;
        }
    }
    return MEMORY_PRIVATE;
}

static void assign(scope *self, variable *to, memory_kind memory)
{
    if (to->kind == IS_POINTER && to->memory != MEMORY_PRIVATE)
        self->use->is_impossible |= (int)memory == MEMORY_LENT;
    if (to->kind != IS_OPEN_POINTER || to->memory != MEMORY_PRIVATE)
        return;
    to->memory = memory;
    if (memory != MEMORY_PRIVATE && (int)memory != MEMORY_LENT)
        g_hash_table_insert(self->use->variables, g_strdup_printf("%u %s", to->name->line, to->name->text),
                            GINT_TO_POINTER(memory));
}

/* Adds the variables that a statement declares, if any. Without a scope, their values aren't looked at. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void declare(scope *within, GArray *to, token_span text, int depth)
{
    variable earlier, found;

    for (const variable *before = NULL; text.at < text.end; before = &earlier) {
        const token *after = read_declaration(text, before, &found);
        if (!after || is(after, text.end, "("))
            return;

        const token_span rest = until(after, text.end, ",;"), value = {until(after, rest.end, "=").end, rest.end};
        earlier = found;
        found.depth = depth;
        if (within && (found.kind == IS_POINTER || found.kind == IS_OPEN_POINTER))
            assign(within, &found, memory_of(within, value));
        g_array_append_val(to, found);
        text.at = is(rest.end, text.end, ",") ? rest.end + 1 : text.end;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void follow_body(scope *self, const function *of)
{
    const token *const end = of->body.end;
    variable declared;
    int depth = 0;

    if (!of->is_kernel && read_declaration(of->start, NULL, &declared)) {
        self->use->is_result_open = declared.kind == IS_OPEN_POINTER;
        self->use->result = declared.kind == IS_POINTER ? declared.memory : self->use->result;
    }
    for (const token *at = of->body.at; at < end; at++) {
        const char before = *at[-1].text;
        variable *named = is_name(at, end) && !strchr(".>*", before) ? find_in(self->variables, at->text) : NULL;
        depth += (*at->text == '{') - (*at->text == '}');
        while (self->variables->len && AT(self->variables, variable, self->variables->len - 1)->depth > depth)
            g_array_set_size(self->variables, self->variables->len - 1);
        if (named && is(at + 1, end, "=") && !is(at + 2, end, "=")) {
            if (named->kind == IS_OPEN_POINTER)
                assign(self, named, memory_of(self, until(at + 2, end, ",;)")));
        } else if (self->use->is_result_open && is(at, end, "return") && self->use->result == MEMORY_PRIVATE) {
            const memory_kind memory = memory_of(self, until(at + 1, end, ";"));
            self->use->result = (int)memory == MEMORY_LENT ? MEMORY_PRIVATE : memory;
        } else if (strchr(";{}", before) || (before == '(' && is(at - 2, end, "for"))) {
            declare(self, self->variables, (token_span){at, end}, depth);
        }
        if (is_name(at, end) && is(at + 1, end, "("))
            follow_call(self, at, end);
    }
}

static void function_use_free(void *data)
{
    g_hash_table_unref(((function_use *)data)->variables);
    g_free(data);
}

static function_use *find_use(follower *self, const char *name, const char *memories)
{
    GHashTable *uses = g_hash_table_lookup(self->uses, name);
    function_use *found = uses ? g_hash_table_lookup(uses, memories) : NULL;

    if (!uses) {
        uses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, function_use_free);
        g_hash_table_insert(self->uses, g_strdup(name), uses);
    }
    if (!found) {
        found = g_new(function_use, 1);
        *found = (function_use){MEMORY_PRIVATE, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
        g_hash_table_insert(uses, g_strdup(memories), found);
    }
    return found;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static const function_use *follow_use(follower *self, const char *name, const char *memories)
{
    const function *of = g_hash_table_lookup(self->functions, name);
    g_autoptr(GArray) variables = g_array_new(false, false, sizeof(variable));
    function_use *use = find_use(self, name, memories);

    if (use->reading == self->reading || self->count++ > MOST_USES)
        return use;
    use->reading = self->reading;
    for (token_span list = of->parameters; list.at < list.end; memories += *memories != 0) {
        variable one = (of->is_kernel ? read_item : read_parameter)(take_argument(&list));
        if (one.kind == IS_OPEN_POINTER)
            one.memory = *memories && *memories != MEMORY_PRIVATE ? (memory_kind)*memories : (memory_kind)MEMORY_LENT;
        g_array_append_vals(variables, &one, one.name != NULL);
    }
    follow_body(&(scope){self, use, variables}, of);
    return use;
}

/* NULL unless it is one of the author's functions. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static const function_use *follow_call(scope *self, const token *name, const token *end)
{
    const function *called = g_hash_table_lookup(self->all->functions, name->text);
    token_span arguments = inside(name + 1, end), parameters = called ? called->parameters : (token_span){0};
    g_autoptr(GString) memories = g_string_new(NULL);
    bool lends = false;

    if (self->all->depth > DEEPEST)
        return NULL;
    self->all->depth++;
    if (g_str_has_prefix(name->text, "vsp_atomic_") || IS_ONE_OF(name->text, "vsp_sum_add", "vsp_compact_sum_add"))
        self->use->is_impossible |= (int)memory_of(self, take_argument(&arguments)) == MEMORY_LENT;
    while (parameters.at != parameters.end) {
        variable parameter = read_parameter(take_argument(&parameters));
        const token_span argument = take_argument(&arguments);
        const bool is_open = parameter.kind == IS_OPEN_POINTER;
        const int memory = is_open ? (int)memory_of(self, argument) : MEMORY_PRIVATE;
        if (parameter.kind == IS_POINTER)
            assign(self, &parameter, memory_of(self, argument));
        lends |= memory == MEMORY_LENT;
        g_string_append_c(memories, (char)(memory == MEMORY_LENT ? MEMORY_PRIVATE : memory));
    }
    while (memories->len && memories->str[memories->len - 1] == MEMORY_PRIVATE)
        g_string_truncate(memories, memories->len - 1);

    const function_use *use = called ? follow_use(self->all, name->text, memories->str) : NULL;
    self->use->is_impossible |= lends && use->is_impossible;
    self->all->depth--;
    return use;
}

static void add_function(follower *self, const token *start, const token *opening, const token *end)
{
    const bool is_kernel = IS_ONE_OF(opening[-1].text, "VSP_KERNEL", "VSP_STEP");
    function made = {{start, opening + 1}, inside(opening, end), inside(skip(opening, end), end), is_kernel};
    char *name =
        is_kernel ? g_strconcat("kernel ", take_argument(&made.parameters).at->text, NULL) : g_strdup(opening[-1].text);

    g_hash_table_insert(self->functions, name, g_memdup2(&made, sizeof made));
}

/* Of a struct's members, only views and pointers that say their memory lead into other memory than the struct's. */
static void add_members(follower *self, token_span body)
{
    g_autoptr(GArray) members = g_array_new(false, false, sizeof(variable));

    for (; body.at < body.end; body.at = MIN(until(body.at, body.end, ";").end + 1, body.end))
        declare(NULL, members, body, 0);
    for (guint i = 0; i < members->len; i++) {
        const variable *one = AT(members, variable, i);
        g_array_append_vals(self->members, one, one->kind == IS_VIEW || one->memory != MEMORY_PRIVATE);
    }
}

static void find_definitions(follower *self, const token *first, const token *end)
{
    for (const token *at = first, *start = first; at < end; at = skip(at, end)) {
        if (IS_ONE_OF(at->text, "VSP_FUNCTION", "static"))
            start = at;
        if (is(at, end, "VSP_CONSTANT"))
            declare(NULL, self->globals, (token_span){at, end}, 0);
        if (at > first && *at->text == '(' && is(skip(at, end), end, "{"))
            add_function(self, start, at, end);
        else if (at > first && *at->text == '{' && *at[-1].text != ')')
            add_members(self, inside(at, end));
    }
}

GHashTable *pointers_follow(const char *text)
{
    GHashTable *uses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_hash_table_unref);

    /* The text is read once for each side of the conditions that only a compiler could decide. */
    for (unsigned reading = 1; reading <= 2; reading++) {
        bool differs = false;
        g_autoptr(GStringChunk) strings = g_string_chunk_new(4096);
        g_autoptr(GArray) tokens = expand_macros(text, reading == 1, strings, &differs);
        g_autoptr(GHashTable) functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
        g_autoptr(GArray) globals = g_array_new(false, false, sizeof(variable));
        g_autoptr(GArray) members = g_array_new(false, false, sizeof(variable));
        follower self = {functions, uses, globals, members, reading};
        GHashTableIter each;
        void *name;

        if (tokens->len)
            find_definitions(&self, AT(tokens, token, 0), AT(tokens, token, tokens->len));
        for (g_hash_table_iter_init(&each, functions); g_hash_table_iter_next(&each, &name, NULL);)
            follow_use(&self, name, "");
        if (!differs)
            break;
    }
    return uses;
}
