#include "histogram_keys.h"

#include <float.h>

enum {
    MOST_BYTES = 1 << 30, /* every task under way has a table of its own */
    MOST_LOG_BINS = 100000,
    MOST_WEIGHTS = 10000
};

/* Doubles hold every integer below it. */
#define WHOLE_LIMIT 0x1p53

typedef enum {
    KEY_BINS,
    KEY_LOW,
    KEY_HIGH,
    KEY_SCALE,
    KEY_EDGES,
    KEY_CATEGORIES,
    AXIS_KEYS
} axis_key;

#define KEY_BIT(key) (1U << (key))

/* The keys of one axis. */
typedef struct {
    vsp_setup *setup;
    const vsp_params *params;
    const char *column;
    char names[AXIS_KEYS][16];
    unsigned given; /* a bit for each that is set */
    uint32_t bins;
    double low, high;
    vsp_error **error;
} axis_keys;

#define REFUSE(keys, key, ...) vsp_param_refuse((keys)->params, (keys)->names[key], (keys)->error, __VA_ARGS__)

static const char *const columns[MOST_AXES] = {"x", "y", "z", "t"};

static axis_keys find_keys(vsp_setup *setup, const char *column, bool has_prefix, vsp_error **error)
{
    static const char *const words[AXIS_KEYS] = {"bins", "low", "high", "scale", "edges", "categories"};
    axis_keys self = {setup, vsp_setup_params(setup), column, .error = error};
    size_t edges, categories;

    for (axis_key key = 0; key < AXIS_KEYS; key++)
        g_snprintf(self.names[key], sizeof self.names[key], "%s%s%s", has_prefix ? column : "", has_prefix ? "_" : "",
                   words[key]);
    self.bins = (uint32_t)vsp_param_integer(self.params, self.names[KEY_BINS]);
    self.low = vsp_param_real(self.params, self.names[KEY_LOW]);
    self.high = vsp_param_real(self.params, self.names[KEY_HIGH]);
    vsp_param_list(self.params, self.names[KEY_EDGES], &edges);
    vsp_param_list(self.params, self.names[KEY_CATEGORIES], &categories);

    const bool is_set[AXIS_KEYS] = {
        self.bins, !isnan(self.low), !isnan(self.high), *vsp_param_text(self.params, self.names[KEY_SCALE]),
        edges,     categories};
    for (axis_key key = 0; key < AXIS_KEYS; key++)
        self.given |= is_set[key] ? KEY_BIT(key) : 0;
    return self;
}

static axis_key first_of(unsigned keys)
{
    return (axis_key)__builtin_ctz(keys);
}

/* Refuses all keys but `chosen` and the `others`. */
static bool check_alone(const axis_keys *self, axis_key chosen, unsigned others)
{
    const unsigned rest = self->given & ~(KEY_BIT(chosen) | others);

    return !rest || REFUSE(self, first_of(rest), "it would have no effect beside `%s`. Set only one of them.",
                           self->names[chosen]);
}

static void describe(double *fields, uint32_t way, uint32_t bins, double low, double high)
{
    fields[FIELD_WAY] = way;
    fields[FIELD_BINS] = bins;
    fields[FIELD_LOW] = low;
    fields[FIELD_STEP] = (high - low) / bins;
    fields[FIELD_HIGH] = high;
    fields[FIELD_BEYOND] = nextafter(high, INFINITY);
}

/* The functions that read an axis fill in its `fields`, and add its own numbers to the others. */
static bool read_edges(const axis_keys *self, double *fields, GArray *numbers)
{
    size_t count;
    const double *edges = vsp_param_list(self->params, self->names[KEY_EDGES], &count);

    if (count < 2)
        return REFUSE(self, KEY_EDGES, "it takes at least two, with \";\" between.");
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(edges[i]))
            return REFUSE(self, KEY_EDGES, "they must be finite. There is an underflow and an overflow in any case.");
        if (i && edges[i] <= edges[i - 1])
            return REFUSE(self, KEY_EDGES, "they must ascend, and %.15g follows %.15g.", edges[i], edges[i - 1]);
    }
    describe(fields, BY_EDGES, (uint32_t)count - 1, edges[0], edges[count - 1]);
    g_array_append_vals(numbers, edges, (guint)count);
    return check_alone(self, KEY_EDGES, 0);
}

static bool check_range(const axis_keys *self)
{
    if (!self->bins)
        return REFUSE(self, KEY_BINS, "it must be at least 1, unless `%s` or `%s` give the bins.",
                      self->names[KEY_EDGES], self->names[KEY_CATEGORIES]);
    if (!isfinite(self->low))
        return REFUSE(self, KEY_LOW, "it must be %s.", isnan(self->low) ? "set, and finite" : "finite");
    if (!(self->high > self->low) || !isfinite(self->high - self->low))
        return REFUSE(self, KEY_HIGH, "it must be finite, and above `%s`, which is %g.", self->names[KEY_LOW],
                      self->low);
    return true;
}

static bool refuse_narrow(const axis_keys *self)
{
    return REFUSE(self, KEY_BINS, "the bins are too narrow for doubles to tell their edges apart.");
}

static bool read_linear(const axis_keys *self, double *fields)
{
    if (!check_range(self))
        return false;
    describe(fields, BY_STEPS, self->bins, self->low, self->high);
    return fields[FIELD_STEP] > fmax(8 * DBL_EPSILON * fmax(fabs(self->low), fabs(self->high)), DBL_MIN) ||
           refuse_narrow(self);
}

/* The wider type makes each edge the double nearest to its true value, so that 10 and 100 are edges exactly. */
static bool read_logarithmic(const axis_keys *self, double *fields, GArray *numbers)
{
    if (!check_range(self))
        return false;
    if (!(self->low > 0))
        return REFUSE(self, KEY_LOW, "it must be above 0 on a logarithmic scale.");
    if (self->bins > MOST_LOG_BINS)
        return REFUSE(self, KEY_BINS, "a logarithmic scale has at most %d.", MOST_LOG_BINS);
    for (uint32_t i = 0; i <= self->bins; i++) {
        long double power = powl((long double)self->high / self->low, (long double)i / self->bins);
        double edge = i == self->bins ? self->high : (double)(self->low * power);
        if (i && edge <= g_array_index(numbers, double, numbers->len - 1))
            return refuse_narrow(self);
        g_array_append_val(numbers, edge);
    }
    describe(fields, BY_EDGES, self->bins, self->low, self->high);
    return true;
}

static bool is_whole(double number)
{
    return number == floor(number) && fabs(number) < WHOLE_LIMIT - 1;
}

static bool read_integers(const axis_keys *self, double *fields)
{
    if (!is_whole(self->low) || !is_whole(self->high))
        return REFUSE(self, is_whole(self->low) ? KEY_HIGH : KEY_LOW, "it must be an integer, below 2^53 in size.");
    if (self->high < self->low)
        return REFUSE(self, KEY_HIGH, "it is below `%s`, which is %.0f.", self->names[KEY_LOW], self->low);
    describe(fields, BY_STEPS, (uint32_t)fmin(self->high - self->low + 1, MOST_BYTES), self->low, self->high + 1);
    fields[FIELD_BEYOND] = self->high + 1;
    return check_alone(self, KEY_SCALE, KEY_BIT(KEY_LOW) | KEY_BIT(KEY_HIGH));
}

/* The first of the texts that is there twice, or that a result has as a label of its own. NULL if there is none. */
static const char *find_repeated(char *const *texts)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

    g_hash_table_add(seen, "(other)");
    g_hash_table_add(seen, "(NaN)");
    while (*texts && g_hash_table_add(seen, *texts))
        texts++;
    return *texts;
}

static char **copy_texts(const vsp_params *params, const char *key)
{
    size_t count;
    const vsp_text *texts = vsp_param_list(params, key, &count);
    char **copy = g_new0(char *, count + 1);

    for (size_t i = 0; i < count; i++)
        copy[i] = g_strdup(texts[i].chars);
    return copy;
}

typedef struct {
    double value, bin;
} category;

static int compare_categories(const void *a, const void *b)
{
    const double one = ((const category *)a)->value, other = ((const category *)b)->value;

    return (one > other) - (one < other);
}

/* Reads "11" or "11: electron", and leaves the label in its place. */
static bool read_numbered(const axis_keys *self, char **text, double *value)
{
    g_auto(GStrv) parts = g_strsplit(*text, ":", 2);
    const gint64 limit = (gint64)WHOLE_LIMIT - 1;
    gint64 number;

    if (!*parts || !g_ascii_string_to_signed(g_strstrip(parts[0]), 10, -limit, limit, &number, NULL) ||
        (parts[1] && !*g_strstrip(parts[1])))
        return REFUSE(self, KEY_CATEGORIES,
                      "`%s` holds numbers, and \"%s\" is no integer below 2^53. Write them as 11; 13, or with labels "
                      "as 11: electron; 13: muon.",
                      self->column, *text);
    *value = (double)number;
    g_free(*text);
    *text = g_strdup(parts[parts[1] != NULL]);
    return true;
}

static bool read_categories(const axis_keys *self, named_axis *to, double *fields, GArray *numbers)
{
    to->labels = copy_texts(self->params, self->names[KEY_CATEGORIES]);

    const guint count = g_strv_length(to->labels);
    const bool is_text = vsp_setup_categorize(self->setup, self->column, (const char *const *)to->labels);
    g_autofree category *all = g_new(category, count);
    for (guint i = 0; i < count; i++) {
        all[i] = (category){i, i};
        if (!is_text && !read_numbered(self, &to->labels[i], &all[i].value))
            return false;
    }
    qsort(all, count, sizeof *all, compare_categories);
    for (guint i = 0; i < count; i++) {
        if (i && all[i].value == all[i - 1].value)
            return REFUSE(self, KEY_CATEGORIES, "%.0f is there twice.", all[i].value);
        g_array_append_val(numbers, all[i].value);
    }
    for (guint i = 0; i < count; i++)
        g_array_append_val(numbers, all[i].bin);
    if (find_repeated(to->labels))
        return REFUSE(self, KEY_CATEGORIES, "\"%s\" would label two rows.", find_repeated(to->labels));
    describe(fields, BY_CATEGORIES, count, 0, count);
    return check_alone(self, KEY_CATEGORIES, 0);
}

static bool read_axis(const axis_keys *self, named_axis *to, double *fields, GArray *numbers)
{
    const char *scale = vsp_param_text(self->params, self->names[KEY_SCALE]);

    if (self->given & KEY_BIT(KEY_CATEGORIES))
        return read_categories(self, to, fields, numbers);
    if (self->given & KEY_BIT(KEY_EDGES))
        return read_edges(self, fields, numbers);
    if (!*scale || !g_ascii_strcasecmp(scale, "linear"))
        return read_linear(self, fields);
    if (!g_ascii_strcasecmp(scale, "log"))
        return read_logarithmic(self, fields, numbers);
    to->is_integer = !g_ascii_strcasecmp(scale, "integer");
    return to->is_integer ? read_integers(self, fields)
                          : REFUSE(self, KEY_SCALE, "\"%s\" is none of linear, log and integer.", scale);
}

/* The keys of x may go without their prefix. */
static bool add_axis(vsp_setup *setup, uint32_t index, histogram_shape *shape, GArray *numbers, vsp_error **error)
{
    const axis_keys prefixed = find_keys(setup, columns[index], true, error),
                    bare = find_keys(setup, "x", false, error);
    const axis_keys *keys = index || prefixed.given || (!bare.given && vsp_setup_has(setup, "y")) ? &prefixed : &bare;
    double fields[AXIS_FIELDS] = {[FIELD_FIRST] = numbers->len};
    named_axis *to = &shape->axes[index];

    if (!vsp_setup_has(setup, columns[index]))
        return !keys->given ||
               REFUSE(keys, first_of(keys->given), "it would have no effect without a column `%s`.", columns[index]);
    if (shape->rank++ < index)
        return vsp_param_refuse(keys->params, columns[index], error, "the axes are x, y, z and t, and it lacks `%s`.",
                                columns[shape->rank - 1]);
    if (!index && prefixed.given && bare.given)
        return REFUSE(&bare, first_of(bare.given), "write all the keys of x with \"x_\", as `%s` is, or none.",
                      prefixed.names[first_of(prefixed.given)]);
    if (!read_axis(keys, to, fields, numbers))
        return false;
    if (!vsp_param_integer(keys->params, "include_high"))
        fields[FIELD_BEYOND] = fields[FIELD_HIGH];
    memcpy(&g_array_index(numbers, double, index *AXIS_FIELDS), fields, sizeof fields);
    to->bins = (uint32_t)fields[FIELD_BINS];
    to->key = g_strdup(keys->names[to->is_integer ? KEY_HIGH : first_of(keys->given)]);
    return true;
}

static void list_edges(named_axis *self, const double *numbers, uint32_t index)
{
    const axis along = axis_at(numbers, index);

    self->slots = along.slots;
    self->edges = self->labels ? NULL : g_new(double, along.bins + 1);
    for (uint32_t i = 0; self->edges && i <= along.bins; i++) {
        self->edges[i] = along.way == BY_EDGES ? numbers[along.first + i]
                         : i == along.bins     ? along.high
                                               : i * along.step + along.low;
    }
}

/* The numbers of a list are named as their columns, and any others by their places. */
static char **name_weights(const vsp_setup *setup, size_t count)
{
    const char *first = vsp_setup_given(setup, "weights", 0), *last = vsp_setup_given(setup, "weights", count - 1);
    const bool is_list = last && strncmp(first, last, strcspn(first, "[") + 1) != 0;
    char **labels = g_new0(char *, count + 1);

    for (size_t i = 0; i < count; i++)
        labels[i] =
            is_list ? g_strdup(strchr(vsp_setup_given(setup, "weights", i), '.') + 1) : g_strdup_printf("%zu", i);
    return labels;
}

static bool read_weights(vsp_setup *setup, histogram_shape *to, vsp_error **error)
{
    const vsp_params *params = vsp_setup_params(setup);
    size_t stated = (size_t)vsp_param_integer(params, "weight_count"), labels, given = 0;

    vsp_param_list(params, "weight_labels", &labels);
    while (vsp_setup_given(setup, "weights", given))
        given++;

    const char *key = labels ? "weight_labels" : "weight_count";
    const size_t count = given > 1 ? given : stated ? stated : labels;
    if (!given)
        return !count || vsp_param_refuse(params, key, error, "it would have no effect without `weights`.");
    if (!count)
        return vsp_param_refuse(params, "weights", error,
                                "it is one column, so give `weight_labels` or `weight_count` for the rows that each "
                                "event has of it. The key for a single weight is `weight`.");
    if ((labels && labels != count) || (stated && stated != count))
        return vsp_param_refuse(params, labels && labels != count ? key : "weight_count", error,
                                "it doesn't agree with the %zu weights.", count);
    if (count > MOST_WEIGHTS)
        return vsp_param_refuse(params, "weights", error, "a vector has at most %d.", MOST_WEIGHTS);
    to->weight_labels = labels ? copy_texts(params, key) : name_weights(setup, count);
    vsp_setup_compute(setup, "may_be_by_row", &(bool){given > 1}, 1);
    return !find_repeated(to->weight_labels) ||
           vsp_param_refuse(params, labels ? key : "weights", error, "\"%s\" would label two histograms.",
                            find_repeated(to->weight_labels));
}

static bool find_size(const vsp_params *params, histogram_shape *self, uint32_t vector, vsp_error **error)
{
    const double tallies = 1 + self->is_efficiency, sums = 2 * self->is_weighted * tallies + 6 * self->is_profile;
    double slots = 1;

    for (uint32_t i = 0; i < self->rank; i++)
        slots *= self->axes[i].bins + (self->axes[i].labels ? 1.0 : 2.0);

    const double bytes = (slots + 1) * (tallies * sizeof(uint64_t) + vector * sums * sizeof(vsp_compact_sum));
    if (bytes > MOST_BYTES)
        return vsp_param_refuse(params, self->axes[0].key, error,
                                "each task would fill %.1f GiB, and the limit is 1. Use fewer bins%s.",
                                bytes / (1 << 30), self->is_weighted ? ", or no weight" : "");
    self->slots = (uint32_t)slots + 1;
    return true;
}

/* Whether a row of x is that row of every column, so that no kernel has to find its event. */
static bool is_one_table(const vsp_setup *setup)
{
    static const char *const others[] = {"y", "z", "t", "weight", "profile", "efficiency"};
    const char *x = vsp_setup_given(setup, "x", 0);
    bool is_one = !vsp_setup_has(setup, "weights");

    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        const char *other = vsp_setup_given(setup, others[i], 0);
        is_one &= !other || !strncmp(x, other, strcspn(x, ".") + 1);
    }
    return is_one;
}

static void omit_unless(vsp_setup *setup, const char *fold, bool is_needed)
{
    if (!is_needed)
        vsp_setup_omit(setup, fold);
}

static void shape_free(void *data)
{
    histogram_shape *self = data;

    for (named_axis *one = self->axes; one < self->axes + MOST_AXES; one++) {
        g_free(one->key);
        g_free(one->edges);
        g_strfreev(one->labels);
    }
    g_strfreev(self->weight_labels);
    g_free(self);
}

bool histogram_set_up(vsp_setup *setup, vsp_error **error)
{
    const vsp_params *params = vsp_setup_params(setup);
    g_autoptr(GArray) numbers = g_array_set_size(g_array_new(false, true, sizeof(double)), MOST_AXES * AXIS_FIELDS);
    histogram_shape *shape = g_new0(histogram_shape, 1);

    vsp_setup_keep(setup, shape, shape_free);
    shape->is_weighted = vsp_setup_has(setup, "weight") || vsp_setup_has(setup, "weights");
    shape->is_profile = vsp_setup_has(setup, "profile");
    shape->is_efficiency = vsp_setup_has(setup, "efficiency");
    if (shape->is_profile && shape->is_efficiency)
        return vsp_param_refuse(params, "efficiency", error, "a histogram has it or a `profile`, not both.");
    for (uint32_t i = 0; i < MOST_AXES; i++) {
        if (!add_axis(setup, i, shape, numbers, error))
            return false;
    }
    if (!read_weights(setup, shape, error))
        return false;

    const uint32_t vector = shape->weight_labels ? g_strv_length(shape->weight_labels) : 1;
    if (!find_size(params, shape, vector, error))
        return false;
    for (uint32_t i = 0; i < shape->rank; i++)
        list_edges(&shape->axes[i], (const double *)numbers->data, i);
    vsp_setup_compute(setup, "axes", numbers->data, numbers->len);
    vsp_setup_compute(setup, "slots", &shape->slots, 1);
    vsp_setup_compute(setup, "vector", &vector, 1);
    vsp_setup_compute(setup, "is_weighted", &shape->is_weighted, 1);
    vsp_setup_compute(setup, "is_one_table", &(bool){is_one_table(setup)}, 1);
    omit_unless(setup, "sums", shape->is_weighted);
    omit_unless(setup, "moments", shape->is_profile);
    omit_unless(setup, "passed_counts", shape->is_efficiency);
    omit_unless(setup, "passed_sums", shape->is_efficiency && shape->is_weighted);
    return true;
}
