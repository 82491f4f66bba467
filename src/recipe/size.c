#include "recipe/size.h"

#include "base/value.h"

enum {
    DEEPEST = 100
};

typedef struct {
    const char *at;
    const recipe *recipe;
    const char *problem;
    int depth;
} parser;

static const char syntax[] =
    "must be made of whole numbers, integer parameters, one earlier table, + - * / and brackets";

static char take(parser *self, const char *among)
{
    self->at += strspn(self->at, " ");
    return *self->at && !self->problem && strchr(among, *self->at) ? *self->at++ : (char)0;
}

static size_form check(parser *self, size_form form)
{
    if (llabs(form.scale) <= VSP_MAX_ROWS && llabs(form.extra) <= VSP_MAX_ROWS)
        return form;
    self->problem = "is too large";
    return (size_form){NO_TABLE, 0, 0};
}

static char *take_word(parser *self)
{
    self->at += strspn(self->at, " ");

    char *word = g_strndup(self->at, strspn(self->at, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_."));
    self->at += strlen(word);
    return word;
}

/* Reads what follows "has(". */
static bool is_present(parser *self)
{
    g_autofree char *name = take_word(self);
    int table = recipe_find(self->recipe, name);

    if (table == NO_TABLE || !take(self, ")"))
        self->problem = "needs an input's name in has()";
    return table != NO_TABLE && !TABLE_OF(self->recipe, table)->absent;
}

static int64_t read_literal(parser *self, const char *word)
{
    char *suffix;
    int64_t value = g_ascii_strtoll(word, &suffix, 0);

    if (suffix[strspn(suffix, "uUlL")])
        self->problem = syntax;
    return value;
}

static size_form sum(parser *self);

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST */
static size_form term(parser *self)
{
    size_form form = {NO_TABLE, 0, 0};

    if (take(self, "(")) {
        if (++self->depth > DEEPEST)
            self->problem = "may have at most 100 levels of brackets";
        form = sum(self);
        self->depth--;
        self->problem = take(self, ")") || self->problem ? self->problem : syntax;
        return form;
    }

    g_autofree char *word = take_word(self);
    const param *named = params_find(self->recipe->params, word);
    if (g_str_equal(word, "has") && take(self, "("))
        form.extra = is_present(self);
    else if (g_ascii_isdigit(*word))
        form.extra = read_literal(self, word);
    else if (recipe_find(self->recipe, word) != NO_TABLE)
        form = (size_form){recipe_find(self->recipe, word), 1, 0};
    else if (named && (type_is_integer(named->item->type) || named->item->type == VSP_BOOL) &&
             !(named->item->flags & VSP_ITEM_IS_LIST))
        form.extra = MAX(value_as_integer(named->item->type, named->values), -INT64_MAX);
    else if (!self->problem)
        self->problem = syntax;
    return check(self, form);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static size_form product(parser *self)
{
    size_form a = term(self);

    for (char sign; (sign = take(self, "*/"));) {
        size_form b = term(self);
        if (sign == '*' && !(a.scale && b.scale))
            a = check(self,
                      (size_form){MAX(a.table, b.table), a.scale * b.extra + b.scale * a.extra, a.extra * b.extra});
        else if (sign == '/' && !a.scale && !b.scale && b.extra)
            a.extra /= b.extra;
        else if (!self->problem)
            self->problem = "may only multiply a table by a number, and divide by one that isn't 0";
    }
    return a;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static size_form sum(parser *self)
{
    size_form a = product(self);

    for (char sign; (sign = take(self, "+-"));) {
        size_form b = product(self);
        int64_t factor = sign == '+' ? 1 : -1;
        if (a.table != NO_TABLE && b.table != NO_TABLE && a.table != b.table)
            self->problem = syntax;
        a = check(self, (size_form){MAX(a.table, b.table), a.scale + factor * b.scale, a.extra + factor * b.extra});
    }
    return a;
}

const char *size_parse(const char *text, const recipe *steps, size_form *result)
{
    parser self = {text, steps, NULL};

    *result = sum(&self);
    if (!self.problem && *self.at)
        return syntax;
    return self.problem || (result->scale >= 0 && result->extra >= 0) ? self.problem : "is negative";
}
