#include "recipe/source/loops.h"

#include "recipe/source/expand.h"

enum {
    DEEPEST = 1000
};

static const char *const batch_loops[] = {"VSP_FOR_ROWS", "VSP_FOR_EVENTS", "VSP_FOR_GROUPS", NULL};
static const char *const team_loops[] = {"VSP_TEAM_FOR", "VSP_TEAM_ONCE", NULL};
static const char *const plain_loops[] = {"for", "while", "switch", "VSP_FOR_RANGE", NULL};

/* The innermost parallel loop around a statement, and the same for `break`, unless a plain loop or switch is nearer. */
typedef struct {
    const token *parallel, *broken;
    unsigned depth;
} surroundings;

typedef struct {
    const token *name, *parallel;
} jump_end;

typedef struct {
    const token *at, *end;
    GArray *gotos, *labels; /* of the kernel in hand */
    bool nests;
    vsp_error *error;
} scanner;

static bool next_is(const scanner *self, const char *text)
{
    return self->at < self->end && g_str_equal(self->at->text, text);
}

static bool take(scanner *self, const char *text)
{
    bool found = next_is(self, text);

    self->at += found;
    return found;
}

static void refuse(scanner *self, const token *place, const char *word, const char *verb, const token *loop)
{
    g_autofree char *file = token_file(place);

    vsp_error_set(&self->error, VSP_ERROR_USAGE,
                  "%s:%u: `%s` %s the %s of line %u, whose iterations run in parallel on a device. Use `continue`, "
                  "which ends one iteration on every back end.",
                  file, place->line, word, verb, loop->text, loop->line);
}

static void scan_statement(scanner *self, surroundings around);

/* Goes past `last`, or stops at a closing brace. GNU C allows statements within an expression. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST */
static void scan_expression(scanner *self, surroundings around, char last)
{
    for (int depth = 0; self->at < self->end && (depth > 0 || !next_is(self, "}"));) {
        char mark = *self->at++->text;
        depth += (mark == '(' || mark == '{') - (mark == ')' || mark == '}');
        if (mark == '(' && next_is(self, "{"))
            scan_statement(self, around);
        if (mark == last && depth <= 0)
            return;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void scan_loop(scanner *self, surroundings around, const token *word)
{
    bool is_batch = g_strv_contains(batch_loops, word->text), is_team = g_strv_contains(team_loops, word->text);

    if (!g_str_equal(word->text, "VSP_TEAM_ONCE"))
        scan_expression(self, around, ')');
    self->nests |= around.parallel && (is_batch || (is_team && g_strv_contains(team_loops, around.parallel->text)));
    around.broken = is_batch || is_team ? word : NULL;
    around.parallel = is_batch || is_team ? word : around.parallel;
    scan_statement(self, around);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void scan_simple(scanner *self, surroundings around)
{
    const token *word = self->at;
    const token *left = next_is(self, "return") ? around.parallel : next_is(self, "break") ? around.broken : NULL;

    if (left)
        refuse(self, word, word->text, "leaves", left);
    if (take(self, "goto") && self->at < self->end)
        g_array_append_vals(self->gotos, &(jump_end){self->at, around.parallel}, 1);
    scan_expression(self, around, ';');
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void scan_statement(scanner *self, surroundings around)
{
    const token *word = self->at;

    if (word == self->end || ++around.depth > DEEPEST) {
        self->at = self->end;
    } else if (take(self, "{")) {
        while (self->at < self->end && !take(self, "}"))
            scan_statement(self, around);
    } else if (take(self, "if")) {
        scan_expression(self, around, ')');
        scan_statement(self, around);
        if (take(self, "else"))
            scan_statement(self, around);
    } else if (take(self, "do")) {
        scan_statement(self, (surroundings){around.parallel, NULL, around.depth});
        scan_expression(self, around, ';');
    } else if (take(self, "_Pragma") || take(self, "case")) {
        scan_expression(self, around, *word->text == '_' ? ')' : ':');
        scan_statement(self, around);
    } else if (word + 1 < self->end && *word[1].text == ':') {
        g_array_append_vals(self->labels, &(jump_end){word, around.parallel}, 1);
        self->at += 2;
        scan_statement(self, around);
    } else if (g_strv_contains(batch_loops, word->text) || g_strv_contains(team_loops, word->text) ||
               g_strv_contains(plain_loops, word->text)) {
        scan_loop(self, around, self->at++);
    } else {
        scan_simple(self, around);
    }
}

static void check_gotos(scanner *self)
{
    for (guint i = 0; i < self->gotos->len; i++) {
        const jump_end *from = AT(self->gotos, jump_end, i);
        const token *target = NULL;
        for (guint k = 0; k < self->labels->len; k++) {
            const jump_end *label = AT(self->labels, jump_end, k);
            target = g_str_equal(label->name->text, from->name->text) ? label->parallel : target;
        }
        if (target != from->parallel)
            refuse(self, from->name, "goto", from->parallel ? "leaves" : "enters",
                   from->parallel ? from->parallel : target);
    }
    g_array_set_size(self->gotos, 0);
    g_array_set_size(self->labels, 0);
}

bool check_loops(const GArray *tokens, bool *nests, vsp_error **error)
{
    g_autoptr(GArray) gotos = g_array_new(false, false, sizeof(jump_end));
    g_autoptr(GArray) labels = g_array_new(false, false, sizeof(jump_end));
    const token *first = (const token *)tokens->data;
    scanner self = {first, tokens->len ? first + tokens->len : first, gotos, labels};

    while (self.at < self.end) {
        if (!take(&self, "VSP_KERNEL") && !take(&self, "VSP_STEP")) {
            self.at++;
            continue;
        }
        scan_expression(&self, (surroundings){0}, ')');
        scan_statement(&self, (surroundings){0});
        check_gotos(&self);
    }
    *nests |= self.nests;
    return !self.error || error_pass(error, self.error);
}
