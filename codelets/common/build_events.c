/* Events around triggers and coincidences, from slices of inputs that are joined by time. docs/time.md is the manual.
 *
 * Whether a row starts an event depends only on the rows within a fixed time of it. So it is decided alike in whichever
 * slice the row falls, given the overlap. A trigger is a coincidence of one input. */
#include <vesper/slices.h>

VSP_TABLE(built_event, (uint64_t, event), (int64_t, time), (int64_t, first_ns), (int64_t, last_ns),
          (uint32_t, multiplicity));
VSP_TABLE(moment, (int64_t, aligned_ns));
/* A row that enough inputs follow within the window. `place` counts the slice's rows before it. */
VSP_TABLE(candidate, (int64_t, aligned_ns), (uint32_t, place), (uint32_t, multiplicity));

/* `deciding` has the indexes of the tables that make a coincidence. */
#define TIMED_TABLES                                                                                                   \
    IN_LIST(vsp_timed, tables), IN(vsp_slice_start, slice_starts), PARAM_LIST(uint32_t, deciding, COMPUTED)
#define COINCIDENCE_RULE PARAM(uint32_t, fewest, COMPUTED), PARAM(int64_t, reach, COMPUTED)
/* A candidate that follows the one before it by less than `apart` makes no event. */
#define EVENT_RULE                                                                                                     \
    IN(vsp_event, events), PARAM(int64_t, slice_length, COMPUTED), PARAM(int64_t, apart, COMPUTED),                    \
        PARAM(int64_t, back, COMPUTED), PARAM(int64_t, forth, COMPUTED)

VSP_STEP(list_times, TIMED_TABLES, SCRATCH_EMIT(moment, listed, slice_starts))
{
    VSP_FOR_ROWS(start, slice_starts) {
        const uint32_t slice = vsp_event_of(slice_starts, start), k = vsp_reference(slice_starts, slice, start);
        if (k >= deciding.count)
            continue;
        VSP_FOR_RANGE(i, vsp_rows_of(tables.at[deciding.at[k]], slice)) {
            VSP_EMIT(row, listed);
            listed.aligned_ns[row] = tables.at[deciding.at[k]].aligned_ns[i];
        }
    }
}

VSP_FUNCTION bool has_row_within(VSP_IN(vsp_timed) table, uint32_t slice, int64_t first, int64_t last)
{
    uint32_t low = vsp_first(table, slice), high = vsp_end(table, slice);

    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (table.aligned_ns[middle] < first)
            low = middle + 1;
        else
            high = middle;
    }
    return low < vsp_end(table, slice) && table.aligned_ns[low] <= last;
}

VSP_STEP(find_candidates, TIMED_TABLES, COINCIDENCE_RULE, IN(moment, merged),
         SCRATCH_EMIT(candidate, candidates, merged))
{
    VSP_FOR_ROWS(i, merged) {
        const uint32_t slice = vsp_event_of(merged, i);
        const int64_t time = merged.aligned_ns[i];
        uint32_t multiplicity = 0;
        if (fewest > vsp_end(merged, slice) - i || merged.aligned_ns[i + fewest - 1] - time > reach)
            continue;
        for (uint32_t k = 0; k < deciding.count; k++)
            multiplicity += has_row_within(tables.at[deciding.at[k]], slice, time, time + reach);
        if (multiplicity < fewest)
            continue;
        VSP_EMIT(row, candidates);
        candidates.aligned_ns[row] = time;
        candidates.place[row] = vsp_reference(merged, slice, i);
        candidates.multiplicity[row] = multiplicity;
    }
}

VSP_STEP(choose_events, TIMED_TABLES, EVENT_RULE, IN(candidate, candidates), UNFOLD(built_event, self, candidates))
{
    VSP_FOR_ROWS(i, candidates) {
        const uint32_t slice = vsp_event_of(candidates, i);
        const int64_t time = candidates.aligned_ns[i];
        uint64_t number = candidates.place[i];
        if (time < events.time[slice] || time - events.time[slice] >= slice_length ||
            (i > vsp_first(candidates, slice) && time - candidates.aligned_ns[i - 1] < apart))
            continue;
        for (uint32_t k = 0; k < deciding.count; k++)
            number += slice_starts.rows_before[vsp_first(slice_starts, slice) + deciding.at[k]];
        VSP_EMIT(row, self);
        self.event[row] = number;
        self.time[row] = time;
        self.first_ns[row] = time - back;
        self.last_ns[row] = time + forth;
        self.multiplicity[row] = candidates.multiplicity[i];
    }
}

#ifndef VSP_DEVICE
#include <glib.h>
#include <inttypes.h>

#include "merged_times.h"

static const double longest_ns = 1e15;

VSP_CPU_STEP(build_on_cpu, TIMED_TABLES, COINCIDENCE_RULE, EVENT_RULE, UNFOLD(built_event, self))
{
    size_t most = 0;

    for (uint32_t slice = 0; slice < events.rows; slice++) {
        size_t rows = 0;
        for (uint32_t k = 0; k < deciding.count; k++)
            rows += vsp_count(tables.at[deciding.at[k]], slice);
        most = MAX(most, rows);
    }

    void *room = vsp_temporary(merged_times_room(deciding.count, most));
    if (!room)
        return;
    VSP_FOR_EVENTS(slice) {
        const int64_t start = events.time[slice];
        merged_times all = merged_times_begin(room, deciding.count, most, start);
        uint64_t rows_before = 0;
        for (uint32_t k = 0; k < deciding.count; k++) {
            const VSP_IN(vsp_timed) *table = &tables.at[deciding.at[k]];
            merged_times_add(&all, table->aligned_ns + vsp_first(*table, slice), vsp_count(*table, slice));
            rows_before += slice_starts.rows_before[vsp_first(slice_starts, slice) + deciding.at[k]];
        }

        const size_t count = merged_times_find(&all, fewest, reach, apart);
        for (size_t i = 0; i < count; i++) {
            const int64_t time = merged_time(&all, all.found[i].place);
            if (time < start || time - start >= slice_length)
                continue;
            VSP_EMIT(row, self);
            self.event[row] = rows_before + all.found[i].place;
            self.time[row] = time;
            self.first_ns[row] = time - back;
            self.last_ns[row] = time + forth;
            self.multiplicity[row] = all.found[i].multiplicity;
        }
    }
}

/* The names that the job has for the timed tables. */
static GPtrArray *list_tables(const vsp_setup *setup)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    for (const char *wide; (wide = vsp_setup_given(setup, "tables", names->len));)
        g_ptr_array_add(names, g_strndup(wide, strcspn(wide, "@") - strlen("_wide")));
    return names;
}

/* Marks the table of that name, or else those of the files that `join` has numbered. False if there is none. */
static bool mark_tables(GPtrArray *names, const char *name, bool *marks)
{
    guint index = 0;
    bool found = g_ptr_array_find_with_equal_func(names, name, g_str_equal, &index);

    if (found)
        return marks[index] = true;
    for (guint i = 0; i < names->len; i++) {
        const char *one = names->pdata[i];
        if (g_str_has_prefix(one, name) && !one[strlen(name) + strspn(one + strlen(name), G_CSET_DIGITS)])
            found = marks[i] = true;
    }
    return found;
}

static bool choose_inputs(vsp_setup *setup, uint32_t *count, vsp_error **error)
{
    const vsp_params *keys = vsp_setup_params(setup);
    g_autoptr(GPtrArray) names = list_tables(setup);
    g_autofree bool *marks = g_new0(bool, names->len);
    g_autofree uint32_t *indexes = g_new(uint32_t, names->len);
    size_t given;
    const vsp_text *inputs = vsp_param_list(keys, "inputs", &given);

    for (size_t i = 0; i < given; i++) {
        if (mark_tables(names, inputs[i].chars, marks))
            continue;
        g_ptr_array_add(names, NULL);
        g_autofree char *known = g_strjoinv(", ", (char **)names->pdata);
        return vsp_param_refuse(keys, "inputs", error, "\"%s\" is no table that is joined by time. Those are %s.",
                                inputs[i].chars, known);
    }
    for (guint i = 0; i < names->len; i++) {
        if (marks[i] || !given)
            indexes[(*count)++] = i;
    }
    if (*count > MOST_MERGED_TABLES)
        return vsp_param_refuse(keys, "inputs", error, "there may be at most %d.", MOST_MERGED_TABLES);
    return vsp_setup_compute(setup, "deciding", indexes, *count);
}

static bool read_length(const vsp_params *keys, const char *key, double least, int64_t *ns, vsp_error **error)
{
    *ns = vsp_param_integer(keys, key);
    return ((double)*ns >= least && (double)*ns <= longest_ns) ||
           vsp_param_refuse(keys, key, error, "it must be from %g to %g.", least, longest_ns);
}

/* `reach` is the window of a coincidence, and `apart` the least time between two candidates that both make events. */
static bool settle_rule(vsp_setup *setup, uint32_t fewest, int64_t reach, int64_t apart, vsp_error **error)
{
    const vsp_params *keys = vsp_setup_params(setup);
    int64_t back, forth, dead;
    double length = 0, overlap = 0;

    if (!read_length(keys, "before_ns", -longest_ns, &back, error) ||
        !read_length(keys, "after_ns", -longest_ns, &forth, error) || !read_length(keys, "dead_ns", 0, &dead, error))
        return false;
    forth += reach;
    apart = MAX(apart, dead);
    if (back + forth < 0)
        return vsp_param_refuse(keys, "after_ns", error, "an event would end before it begins.");
    vsp_setup_property(setup, "slice_ns", &length);
    vsp_setup_property(setup, "overlap_ns", &overlap);

    const int64_t needed = MAX(MAX(reach, apart - 1), MAX(back, forth)), slice_length = (int64_t)length;
    if (needed > (int64_t)overlap)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "it looks %" PRId64 " ns from a row, and slices overlap by only %.0f. Set job.overlap_ns "
                             "to at least %" PRId64 ".",
                             needed, overlap, needed);
    return vsp_setup_compute(setup, "fewest", &fewest, 1) && vsp_setup_compute(setup, "reach", &reach, 1) &&
           vsp_setup_compute(setup, "apart", &apart, 1) && vsp_setup_compute(setup, "back", &back, 1) &&
           vsp_setup_compute(setup, "forth", &forth, 1) && vsp_setup_compute(setup, "slice_length", &slice_length, 1);
}

static bool set_up_coincidence(vsp_setup *setup, vsp_error **error)
{
    const vsp_params *keys = vsp_setup_params(setup);
    const uint32_t least = (uint32_t)vsp_param_integer(keys, "least");
    uint32_t count = 0;
    int64_t window;

    if (!choose_inputs(setup, &count, error) || !read_length(keys, "window_ns", 0, &window, error))
        return false;
    if (least < 1 || least > count)
        return vsp_param_refuse(keys, "least", error, "it must be from 1 to the number of inputs, which is %u.", count);
    return settle_rule(setup, least, window, window + 1, error);
}

static bool set_up_trigger(vsp_setup *setup, vsp_error **error)
{
    size_t given;

    vsp_param_list(vsp_setup_params(setup), "inputs", &given);
    if (!given)
        return vsp_param_refuse(vsp_setup_params(setup), "inputs", error, "it names no table of triggers.");
    return choose_inputs(setup, &(uint32_t){0}, error) && settle_rule(setup, 1, 0, 0, error) &&
           vsp_setup_omit(setup, "self.multiplicity");
}
#endif

#define BUILDING                                                                                                       \
    PARAM(int64_t, dead_ns, 0, "there is no event where the last chance of one was less than this long ago"),          \
        STEP(list_times), SCRATCH(moment, merged, listed), SORT(listed.aligned_ns, merged), STEP(find_candidates),     \
        STEP(choose_events), NATIVE_CPU(build_on_cpu)

VSP_FACTORY(coincidence, HELP("makes an event wherever enough of the timed inputs have a row within a window"),
            SETUP(set_up_coincidence), PARAM_LIST(vsp_text, inputs, "", "the tables that count; by default all"),
            PARAM(uint32_t, least, 2, "how many of them must have a row"),
            PARAM(int64_t, window_ns, REQUIRED, "how long after the first row the others may come"),
            PARAM(int64_t, before_ns, 0, "an event also has the rows this long before its window"),
            PARAM(int64_t, after_ns, 0, "and those this long after it"), BUILDING);

VSP_FACTORY(trigger, HELP("makes an event around each row of some timed inputs"), SETUP(set_up_trigger),
            PARAM_LIST(vsp_text, inputs, REQUIRED, "the tables whose rows are triggers"),
            PARAM(int64_t, before_ns, 0, "an event has the rows from this long before its trigger"),
            PARAM(int64_t, after_ns, REQUIRED, "up to this long after it"), BUILDING);
