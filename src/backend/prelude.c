#include "backend/prelude.h"

#include "backend/without_double.h"
#include "recipe/source/tokens.h"

PRELUDE(dialect_text, "backend/kernels/dialect.h");
PRELUDE(status_text, "backend/kernels/status.h");
PRELUDE(each_text, "vesper/each.h");
PRELUDE(items_text, "vesper/items.h");
PRELUDE(portable_text, "vesper/portable.h");
PRELUDE(random_text, "vesper/random.h");
PRELUDE(events_text, "backend/kernels/events.h");
PRELUDE(language_text, "backend/kernels/language.h");
PRELUDE(maths_list_text, "vesper/maths.h");
PRELUDE(maths_float_text, "backend/kernels/maths_float.h");
PRELUDE(maths_double_text, "backend/kernels/maths_double.h");
PRELUDE(maths_parts_text, "backend/kernels/maths_parts.h");
PRELUDE(maths_text, "backend/kernels/maths.h");

#define QUOTED(name) #name,
#define QUOTED_IN_FLOAT(name) #name "f",

static const char *const own_maths[] = {VSP_I_MATHS(QUOTED, QUOTED) NULL};
static const char *const own_maths_in_float[] = {VSP_I_MATHS(QUOTED_IN_FLOAT, QUOTED_IN_FLOAT) NULL};

/* Makes macros of a function's name, and of that of its form in float. */
static void redirect(GString *to, const char *name, bool has_double)
{
    bool is_own = g_strv_contains(own_maths, name);

    g_string_append_printf(to, "#undef %1$s\n#undef %1$sf\n#define %1$sf(...) vsp_i_%2$s_%1$s%3$s(__VA_ARGS__)\n", name,
                           is_own ? "float" : "builtin", is_own ? "" : "f");
    if (has_double)
        g_string_append_printf(to, "#define %1$s(...) vsp_i_%2$s_%1$s(__VA_ARGS__)\n", name,
                               is_own ? "double" : "builtin");
    else
        g_string_append_printf(to, "#define %s(...) " MISSING_DOUBLE "\n", name);
}

/* Devices choose a maths function by its arguments' type, but C by its name: sqrt() is always in double precision. */
static void add_builtins(GString *to, bool has_double)
{
    static const char wrapper[] =
        "#define T %1$s\nVSP_I_INLINE T vsp_i_builtin_%2$s%3$s(%4$s) { return %2$s(%5$s); }\n#undef T\n";
    static const char *const groups[][3] = {
        {"T a", "a",
         "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor lgamma log log10 "
         "log1p "
         "log2 logb rint round sin sinh sqrt tan tanh tgamma trunc"},
        {"T a, T b", "a, b", "atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder"},
        {"T a, T b, T c", "a, b, c", "fma"},
        {"T a, int b", "a, b", "ldexp"},
        {"T a, int *b", "a, b", "frexp"},
        {"T a, T *b", "a, b", "modf"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(groups); i++) {
        g_auto(GStrv) names = g_strsplit(groups[i][2], " ", -1);
        for (char **name = names; *name; name++) {
            g_string_append_printf(to, wrapper, "float", *name, "f", groups[i][0], groups[i][1]);
            if (has_double)
                g_string_append_printf(to, wrapper, "double", *name, "", groups[i][0], groups[i][1]);
            redirect(to, *name, has_double);
        }
    }
    g_string_append(to, "#define vsp_builtin(name, ...) vsp_i_builtin_##name(__VA_ARGS__)\n");
    g_string_append(to, "VSP_I_INLINE int64_t vsp_i_llabs(int64_t a) { return abs(a); }\n"
                        "#undef abs\n#define abs(a) ((int)vsp_i_llabs((int)(a)))\n"
                        "#define labs(a) vsp_i_llabs(a)\n#define llabs(a) vsp_i_llabs(a)\n"
                        "#define lrint(a) ((int64_t)rint(a))\n#define lrintf(a) ((int64_t)rintf(a))\n"
                        "#define lround(a) ((int64_t)round(a))\n#define lroundf(a) ((int64_t)roundf(a))\n");
}

/* Tables and structs may still be declared with `double`, but it becomes a type that has no arithmetic. */
static void forbid_double(GString *to)
{
    g_auto(GStrv) names = g_strsplit("DBL_EPSILON DBL_MAX DBL_MIN HUGE_VAL M_1_PI M_2_PI M_2_SQRTPI M_E M_LN10 M_LN2 "
                                     "M_LOG10E M_LOG2E M_PI M_PI_2 M_PI_4 M_SQRT1_2 M_SQRT2",
                                     " ", -1);

    g_string_append(to, "typedef struct { uint64_t bits; } double_which_this_device_lacks;\n"
                        "#define double double_which_this_device_lacks\n"
                        "#define VSP_I_TYPE_double_which_this_device_lacks double, VSP_DOUBLE, NULL\n");
    for (char **name = names; *name; name++)
        g_string_append_printf(to, "#undef %s\n#define %s " MISSING_DOUBLE "\n", *name, *name);
}

/* These names are built into OpenCL C or CUDA, but in C an author may use them for functions of their own. */
static void free_names(GString *to)
{
    g_auto(GStrv) names =
        g_strsplit("all any clamp cross degrees distance dot fract length mad max min mix norm normalize "
                   "popcount radians rotate rsqrt select shuffle sign smoothstep step",
                   " ", -1);

    for (char **name = names; *name; name++)
        g_string_append_printf(to, "#undef %s\n#define %s vsp_i_own_%s\n", *name, *name, *name);
}

GString *prelude_new(bool has_double)
{
    const char *const parts[] = {status_text, each_text,   items_text,   portable_text,
                                 random_text, events_text, language_text};
    GString *text = g_string_append(g_string_new(has_double ? "" : "#define VSP_I_NO_DOUBLE\n"), dialect_text);

    add_builtins(text, has_double);
    if (!has_double)
        forbid_double(text);
    free_names(text);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        g_string_append(text, parts[i]);
    g_string_replace(text, "#include <vesper/each.h>", "", 0);
    return text;
}

static void add_maths_in(GString *to, const char *constants, const char *prefix, const char *macro_prefix)
{
    g_autoptr(GString) text = g_string_new(constants);

    g_string_append(g_string_append(text, maths_parts_text), maths_text);
    g_string_replace(text, "real_", prefix, 0);
    g_string_replace(text, "REAL_", macro_prefix, 0);
    g_string_append(to, text->str);
}

void prelude_add_maths(GString *to, const char *source, bool has_double)
{
    g_auto(GStrv) words = split_tokens(source, strchr(source, 0));
    bool in_float = false, in_double = false;

    for (char **word = words; *word; word++) {
        bool is_plain_name = g_strv_contains(own_maths, *word);
        in_double |= is_plain_name && has_double;
        in_float |= g_strv_contains(own_maths_in_float, *word);
        /* A macro may paste an f onto a name that it has, or that it is given. */
        in_float |= is_plain_name && g_strcmp0(word[1], "(") != 0;
    }
    if (in_float || in_double)
        g_string_append(to, maths_list_text);
    if (in_float)
        add_maths_in(to, maths_float_text, "vsp_i_float_", "VSP_I_FLOAT_");
    if (in_double)
        add_maths_in(to, maths_double_text, "vsp_i_double_", "VSP_I_DOUBLE_");
}
