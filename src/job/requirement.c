#include "job/requirement.h"

enum {
    DEEPEST = 100,
    MOST_OPERATIONS = 10000
};

/* Each instruction makes one more array out of earlier ones. Those of the names count from the end, as -1 - index. */
typedef struct {
    char operation;
    int a, b;
} instruction;

typedef struct {
    requirement *result;
    const char *at;
    const char *problem;
    int depth;
} parser;

static size_t word_length(const char *at)
{
    return strspn(at, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-.:@");
}

static bool take(parser *self, const char *word)
{
    self->at += strspn(self->at, " \t");

    size_t length = MAX(word_length(self->at), 1);
    bool found = !self->problem && length == strlen(word) && !g_ascii_strncasecmp(self->at, word, length);
    self->at += found ? length : 0;
    return found;
}

static int emit(parser *self, char operation, int a, int b)
{
    g_array_append_vals(self->result->code, &(instruction){operation, a, b}, 1);
    return (int)self->result->code->len - 1;
}

static int name(parser *self, GString *text)
{
    g_autofree char *word = g_strndup(self->at, word_length(self->at));
    GPtrArray *names = self->result->names;
    guint index = names->len;

    if (!self->problem && (!*word || !g_ascii_strcasecmp(word, "and") || !g_ascii_strcasecmp(word, "or")))
        self->problem = "a filter's name";
    if (self->problem)
        return 0;
    self->at += strlen(word);
    g_string_append(text, word);
    if (!g_ptr_array_find_with_equal_func(names, word, g_str_equal, &index))
        g_ptr_array_add(names, g_steal_pointer(&word));
    return -1 - (int)index;
}

static int either(parser *self, GString *text, GPtrArray *terms);

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST */
static int single(parser *self, GString *text)
{
    int value;

    if (++self->depth > DEEPEST && !self->problem)
        self->problem = "at most 100 levels of nesting";
    if (self->result->code->len >= MOST_OPERATIONS && !self->problem)
        self->problem = "at most 10000 operations";
    if (take(self, "not")) {
        value = single(self, g_string_append(text, "not "));
        value = emit(self, '!', value, value);
    } else if (take(self, "(")) {
        value = either(self, g_string_append_c(text, '('), NULL);
        g_string_append_c(text, ')');
        self->problem = take(self, ")") || self->problem ? self->problem : "\"and\", \"or\" or \")\"";
    } else {
        value = name(self, text);
    }
    self->depth--;
    return value;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int all(parser *self, GString *text, GPtrArray *terms)
{
    for (int value = 0, count = 0;; count++) {
        size_t start = text->len;
        int next = single(self, text);
        value = count ? emit(self, '&', value, next) : next;
        if (terms)
            g_ptr_array_add(terms, g_strdup(text->str + start));
        if (!take(self, "and"))
            return value;
        g_string_append(text, " and ");
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int either(parser *self, GString *text, GPtrArray *terms)
{
    int value = all(self, text, terms);
    bool several = false;

    for (; take(self, "or"); several = true)
        value = emit(self, '|', value, all(self, g_string_append(text, " or "), NULL));
    if (terms && several) {
        g_ptr_array_set_size(terms, 0);
        g_ptr_array_add(terms, g_strconcat("(", text->str, ")", NULL));
    }
    return value;
}

requirement *requirement_parse(const char *text, vsp_error **error)
{
    g_autoptr(requirement) result = g_new(requirement, 1);
    parser self = {result, text + strspn(text, " \t")};

    *result = (requirement){g_ptr_array_new_with_free_func(g_free), g_ptr_array_new_with_free_func(g_free),
                            g_array_new(false, false, sizeof(instruction))};
    /* It may be a list, as other keys are. */
    for (int value = 0, count = 0; *self.at && !self.problem; count++) {
        g_autoptr(GString) spelled = g_string_new(NULL);
        GPtrArray *terms = g_ptr_array_new_with_free_func(g_free);
        int next = either(&self, spelled, terms);
        value = emit(&self, '&', count ? value : next, next);
        g_ptr_array_extend_and_steal(result->terms, terms);
        if (!take(&self, ";") && *self.at && !self.problem)
            self.problem = "\"and\" or \"or\"";
        self.at += strspn(self.at, " \t");
    }
    if (!self.problem)
        return g_steal_pointer(&result);
    vsp_error_set(error, VSP_ERROR_USAGE, "it needs %s %s%.20s%s. Write it as `a and (b or not c)`.", self.problem,
                  *self.at ? "at \"" : "at its end", self.at, *self.at ? "\"" : "");
    return NULL;
}

void requirement_free(requirement *self)
{
    if (!self)
        return;
    g_ptr_array_unref(self->terms);
    g_ptr_array_unref(self->names);
    g_array_unref(self->code);
    g_free(self);
}

size_t requirement_arrays(const requirement *self)
{
    return self->names->len + self->code->len;
}

static uint8_t *array_of(const requirement *self, uint8_t *arrays, size_t events, int value)
{
    return arrays + events * (size_t)(value < 0 ? -1 - value : (int)self->names->len + value);
}

const uint8_t *requirement_test(const requirement *self, uint8_t *arrays, size_t events)
{
    for (int i = 0; i < (int)self->code->len; i++) {
        instruction one = *AT(self->code, instruction, i);
        const uint8_t *a = array_of(self, arrays, events, one.a), *b = array_of(self, arrays, events, one.b);
        uint8_t *restrict to = array_of(self, arrays, events, i);
        for (size_t e = 0; e < events; e++)
            to[e] = one.operation == '&' ? a[e] & b[e] : one.operation == '|' ? a[e] | b[e] : !a[e];
    }
    return array_of(self, arrays, events, (int)self->code->len - 1);
}
