#include "expr/syntax.h"

#include <errno.h>

#define LETTERS G_CSET_A_2_Z G_CSET_a_2_z "_"
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum {
    SHOWN_AROUND = 50 /* the characters that a message shows on each side of a mistake */
};

typedef struct {
    formula *result;
    const char *at;
    unsigned depth;
    bool failed;
    vsp_error **error;
} parser;

static const char *const keywords[] = {"and", "or", "not", "if", "else", "for", "in", NULL};

/* The operators between two operands, from those that bind least. */
enum {
    LEVEL_NOT = 2,
    LEVEL_COMPARISON,
    LEVEL_SIGN = 9
};
static const char *const operators[LEVEL_SIGN][7] = {{"or"},
                                                     {"and"},
                                                     {NULL},
                                                     {"<", "<=", ">", ">=", "==", "!="},
                                                     {"|"},
                                                     {"&"},
                                                     {"<<", ">>"},
                                                     {"+", "-"},
                                                     {"*", "/", "//", "%"}};

bool is_identifier(const char *text)
{
    return strspn(text, LETTERS) && !text[strspn(text, LETTERS G_CSET_DIGITS)] && !g_strv_contains(keywords, text);
}

static void append_shown(GString *to, const char *from, const char *until)
{
    for (const char *at = from; at < until; at++)
        g_string_append_c(to, g_ascii_iscntrl(*at) ? ' ' : *at);
}

bool formula_refuse(const formula *self, const term *at, const char *message, vsp_error **error)
{
    const char *from = self->text + at->from, *until = self->text + at->until, *start = from, *end = from;
    g_autoptr(GString) line = g_string_new(NULL);

    for (int i = 0; i < SHOWN_AROUND && start > self->text; i++)
        start = g_utf8_prev_char(start);
    for (int i = 0; i < SHOWN_AROUND && *end; i++)
        end = g_utf8_next_char(end);
    g_string_printf(line, "    %s = %s", self->key, start > self->text ? "..." : "");
    append_shown(line, start, from);

    const int indent = (int)g_utf8_strlen(line->str, -1);
    append_shown(line, from, end);
    g_string_append_printf(line, "%s\n%*s^", *end ? "..." : "", indent, "");
    for (glong i = g_utf8_strlen(from, MIN(until, end) - from); i > 1; i--)
        g_string_append_c(line, '~');
    return vsp_error_set(error, VSP_ERROR_USAGE, "%s: %s\n%s", self->place, message, line->str);
}

static size_t number_length(const char *at)
{
    size_t length = 0;

    while (g_ascii_isalnum(at[length]) || at[length] == '.' || at[length] == '_' ||
           ((at[length] == '-' || at[length] == '+') && g_ascii_tolower(at[length - 1]) == 'e' &&
            g_ascii_tolower(at[1]) != 'x'))
        length++;
    return length;
}

static bool starts_number(const char *at)
{
    return g_ascii_isdigit(at[*at == '.']);
}

/* Moves to the next token, and returns its length, which is 0 at the end. */
static size_t peek(parser *self)
{
    const char *at = self->at += strspn(self->at, " \t\r\n");

    if (!*at)
        return 0;
    if (starts_number(at))
        return number_length(at);
    if (strspn(at, LETTERS))
        return strspn(at, LETTERS G_CSET_DIGITS);
    if (*at == '`' && strchr(at + 1, '`'))
        return (size_t)(strchr(at + 1, '`') + 1 - at);
    if ((at[1] == '=' && strchr("<>=!", *at)) || (at[1] == *at && strchr("<>*/&|", *at)))
        return 2;
    return (size_t)(g_utf8_next_char(at) - at);
}

static bool is_next(parser *self, const char *token)
{
    return !self->failed && peek(self) == strlen(token) && g_str_has_prefix(self->at, token);
}

static bool take(parser *self, const char *token)
{
    const bool found = is_next(self, token);

    self->at += found ? strlen(token) : 0;
    return found;
}

static void term_free(void *data)
{
    term *self = data;

    g_ptr_array_unref(self->parts);
    g_free(self->word);
    g_free(self);
}

/* A term at the next token, which isn't taken. */
static term *start_term(parser *self, term_kind kind)
{
    const size_t length = peek(self);
    const unsigned from = (unsigned)(self->at - self->result->text);
    term *made = g_new(term, 1);

    *made = (term){kind, g_strndup(self->at, length), from, from + (unsigned)length, 1, .parts = g_ptr_array_new()};
    g_ptr_array_add(self->result->terms, made);
    return made;
}

static term *take_term(parser *self, term_kind kind)
{
    term *made = start_term(self, kind);

    self->at = self->result->text + made->until;
    return made;
}

static void fail_at(parser *self, const term *at, const char *message)
{
    if (!self->failed)
        formula_refuse(self->result, at, message, self->error);
    self->failed = true;
}

/* What to write in place of a token from another language. */
static const char *advice_for(const char *token)
{
    static const char *const advice[][2] = {
        {"&&", " Write `and`."},
        {"||", " Write `or`."},
        {"!", " Write `not`."},
        {"^", " A power is written `a ** b`."},
        {"=", " Write `==` to compare."},
        {"?", " A conditional is written `a if condition else b`."},
        {",", " A number's decimal mark is a point."},
        {"\"", " Expressions have no text. An odd name goes between backticks."},
        {"'", " Expressions have no text. An odd name goes between backticks."},
        {"for", " It belongs in a call, as in `sum(j.pt for j in Jet)`."},
        {"(", " Functions come first, as in `count(Jet)`."},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(advice); i++) {
        if (g_str_equal(token, advice[i][0]))
            return advice[i][1];
    }
    return "";
}

static void expected(parser *self, const char *what)
{
    const term *found = start_term(self, TERM_NAME);
    g_autofree char *message =
        g_strdup_printf("%s is needed %s.%s", what, *found->word ? "here" : "at the end", advice_for(found->word));

    fail_at(self, found, message);
}

static void refuse_depth(parser *self, const term *at)
{
    g_autofree char *message = g_strdup_printf(
        "an expression may be at most %d operations deep. Name some of its parts in [define].", DEEPEST_FORMULA);

    fail_at(self, at, message);
}

static term *add_part(parser *self, term *to, const term *part)
{
    g_ptr_array_add(to->parts, (term *)part);
    to->depth = MAX(to->depth, part ? part->depth + 1 : 0);
    if (to->depth > DEEPEST_FORMULA)
        refuse_depth(self, to);
    return to;
}

static term *parse_number(parser *self)
{
    term *made = take_term(self, TERM_INTEGER);
    const bool is_hexadecimal = !g_ascii_strncasecmp(made->word, "0x", 2);
    char *end;

    errno = 0;
    if (is_hexadecimal || !strpbrk(made->word, ".eE")) {
        made->integer = g_ascii_strtoll(made->word, &end, is_hexadecimal ? 16 : 10);
    } else {
        made->kind = TERM_REAL;
        made->real = g_ascii_strtod(made->word, &end);
    }
    if (*end)
        fail_at(self, made, "this is no number. Write one as 30, 2.5, 1e-3 or 0x1f, without a unit.");
    else if (made->kind == TERM_REAL ? isinf(made->real) : errno == ERANGE)
        fail_at(self, made, "this number is too large.");
    return made;
}

static term *parse_name(parser *self, term_kind kind, const char *what)
{
    const size_t length = peek(self);
    const bool is_quoted = *self->at == '`' && length > 2;
    g_autofree char *word = g_strndup(self->at + is_quoted, length - 2 * (size_t)is_quoted);

    if (!is_quoted && !(kind == TERM_FIELD ? strspn(word, LETTERS) > 0 : is_identifier(word)))
        expected(self, what);

    term *made = take_term(self, kind);
    g_free(made->word);
    made->word = g_steal_pointer(&word);
    return made;
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than DEEPEST_FORMULA */
static term *parse_level(parser *self, int level);
static term *parse_expression(parser *self);

static void parse_arguments(parser *self, term *call)
{
    call->kind = TERM_CALL;
    if (take(self, ")"))
        return;
    do
        add_part(self, call, parse_expression(self));
    while (take(self, ","));
    while (take(self, "for")) {
        term *clause = parse_name(self, TERM_FOR, "a name for each row");
        if (!take(self, "in"))
            expected(self, "`in`");
        add_part(self, clause, parse_level(self, 0));
        add_part(self, call, take(self, "if") ? add_part(self, clause, parse_level(self, 0)) : clause);
    }
    if (!take(self, ")"))
        expected(self, "an operator, \",\" or \")\"");
}

static term *parse_atom(parser *self)
{
    if (peek(self) && starts_number(self->at))
        return parse_number(self);
    if (take(self, "(")) {
        term *inside = parse_expression(self);
        inside->is_bracketed = true;
        if (!take(self, ")"))
            expected(self, "an operator or \")\"");
        return inside;
    }
    if (is_next(self, ".")) {
        /* Before a name the dot is also that of a field, and is left for it. */
        return strspn(self->at + 1, LETTERS "`") ? start_term(self, TERM_SUBJECT) : take_term(self, TERM_SUBJECT);
    }

    term *name = parse_name(self, TERM_NAME, "a value");
    if (take(self, "("))
        parse_arguments(self, name);
    return name;
}

static term *parse_subscript(parser *self, const term *of)
{
    term *made = add_part(self, take_term(self, TERM_SUBSCRIPT), of);

    add_part(self, made, is_next(self, ":") ? NULL : parse_expression(self));
    if (take(self, ":")) {
        made->kind = TERM_SLICE;
        add_part(self, made, is_next(self, "]") ? NULL : parse_expression(self));
    }
    while (made->kind == TERM_SUBSCRIPT && take(self, ","))
        add_part(self, made, parse_expression(self));
    if (!take(self, "]"))
        expected(self, "an operator or \"]\"");
    made->until = (unsigned)(self->at - self->result->text);
    return made;
}

static term *parse_power(parser *self)
{
    term *made = parse_atom(self);

    while (is_next(self, ".") || is_next(self, "["))
        made = take(self, ".") ? add_part(self, parse_name(self, TERM_FIELD, "a column's name"), made)
                               : parse_subscript(self, made);
    if (!is_next(self, "**"))
        return made;
    made = add_part(self, take_term(self, TERM_OPERATOR), made);
    return add_part(self, made, parse_level(self, LEVEL_SIGN));
}

static bool is_any_next(parser *self, const char *const *tokens)
{
    while (*tokens && !is_next(self, *tokens))
        tokens++;
    return *tokens != NULL;
}

static term *parse_prefixed(parser *self, int level)
{
    if (!is_any_next(self, level == LEVEL_NOT ? WORDS("not") : WORDS("-", "+", "~")))
        return level == LEVEL_NOT ? parse_level(self, level + 1) : parse_power(self);

    term *made = take_term(self, TERM_OPERATOR), *operand = parse_level(self, level);
    if (*made->word != '-' || operand->kind > TERM_REAL)
        return add_part(self, made, operand);
    operand->integer = -operand->integer;
    operand->real = -operand->real;
    operand->from = made->from;
    return operand;
}

/* `a < b < c` is `a < b and b < c`. */
static term *chain(parser *self, const term *earlier, const term *next)
{
    const term *shared = PART(next, 0);
    term *both = start_term(self, TERM_OPERATOR);

    if (shared->kind == TERM_OPERATOR && !shared->is_bracketed && strchr("&|", *shared->word))
        fail_at(self, shared, "this binds tighter than the comparisons around it. Write `and` or `or`.");
    g_free(both->word);
    both->word = g_strdup("and");
    both->from = next->from;
    both->until = next->until;
    return add_part(self, add_part(self, both, earlier), next);
}

static term *parse_infix(parser *self, int level)
{
    term *made = parse_level(self, level + 1);

    for (const term *last = NULL; is_any_next(self, operators[level]);) {
        term *next = add_part(self, take_term(self, TERM_OPERATOR), last ? last : made);
        add_part(self, next, parse_level(self, level + 1));
        made = last ? chain(self, made, next) : next;
        last = level == LEVEL_COMPARISON ? PART(next, 1) : NULL;
    }
    return made;
}

/* Every recursion passes LEVEL_SIGN or LEVEL_NOT, and a bracket passes both. */
static term *parse_level(parser *self, int level)
{
    if (level != LEVEL_NOT && level != LEVEL_SIGN)
        return parse_infix(self, level);
    if (++self->depth > 2 * DEEPEST_FORMULA)
        refuse_depth(self, start_term(self, TERM_NAME));

    term *made = self->failed ? start_term(self, TERM_NAME) : parse_prefixed(self, level);
    self->depth--;
    return made;
}

static term *parse_expression(parser *self)
{
    term *made = parse_level(self, 0);

    if (!is_next(self, "if"))
        return made;
    made = add_part(self, take_term(self, TERM_CONDITIONAL), made);
    add_part(self, made, parse_level(self, 0));
    self->depth++;
    if (take(self, "else"))
        add_part(self, made, parse_expression(self));
    self->depth--;
    return made;
}
/* NOLINTEND(misc-no-recursion) */

formula *formula_parse(const char *place, const char *key, const char *text, vsp_error **error)
{
    if (strlen(text) > LONGEST_FORMULA) {
        vsp_error_set(error, VSP_ERROR_USAGE,
                      "%s: an expression may have at most %d characters. Name some of its parts in [define].", place,
                      LONGEST_FORMULA);
        return NULL;
    }

    g_autoptr(formula) self = g_new(formula, 1);
    *self = (formula){g_strdup(place), g_utf8_make_valid(key, -1), g_utf8_make_valid(text, -1), NULL,
                      g_ptr_array_new_with_free_func(term_free)};

    parser state = {self, self->text, .error = error};
    self->root = parse_expression(&state);
    if (peek(&state))
        expected(&state, "an operator");
    return state.failed ? NULL : g_steal_pointer(&self);
}

void formula_free(formula *self)
{
    if (!self)
        return;
    g_ptr_array_unref(self->terms);
    g_free(self->place);
    g_free(self->key);
    g_free(self->text);
    g_free(self);
}
