#include "pipeline/gap_notes.h"

#include <inttypes.h>

#include "live/input.h"

struct gap_notes {
    const vsp_plan *opened;
    guint inputs;
    guint told[]; /* how many gaps, for each sink and each of the source's inputs */
};

gap_notes *gap_notes_new(const vsp_plan *opened)
{
    const guint inputs = opened->source->inputs ? opened->source->inputs->len : 1;
    gap_notes *self = g_malloc0(sizeof *self + (size_t)opened->sinks->len * inputs * sizeof *self->told);

    self->opened = opened;
    self->inputs = inputs;
    return self;
}

static bool tell_gap(vsp_sink *sink, const live_input *of, const live_gap *gap, vsp_error **error)
{
    g_autofree char *name = g_strconcat("gap in ", of->options.section, NULL);
    g_autofree char *since = live_time_text(gap->since), *until = live_time_text(gap->until);
    g_autofree char *what = g_strdup_printf("byte %" PRIu64 ": %s", gap->byte, gap->reason);

    return sink_note(sink, &(vsp_provenance){name, of->options.address, what, since, until, "", gap->first_event},
                     error);
}

/* Tells of the gaps that lie before that event. */
static bool tell_sink(gap_notes *self, guint index, uint64_t event, vsp_error **error)
{
    vsp_sink *sink = SINK(self->opened, index);
    live_gap gap;

    for (guint i = 0; sink_takes_notes(sink) && i < self->inputs; i++) {
        live_input *input = source_input(self->opened->source, i)->live;
        guint *told = &self->told[index * self->inputs + i];
        for (; input && live_get_gap(input, *told, &gap) && gap.first_event < event; ++*told) {
            if (!tell_gap(sink, input, &gap, error))
                return sink_blame(sink, error);
        }
    }
    return true;
}

static bool take(void *data, batch *next, vsp_error **error)
{
    const uint64_t end = next->round->phase == VSP_LEVEL_EVENT ? next->position + next->events : UINT64_MAX;

    for (guint i = 0; i < next->round->sinks->len; i++) {
        if (!tell_sink(data, *AT(next->round->sinks, guint, i), end, error))
            return false;
    }
    return true;
}

batch_consumer gap_notes_consumer(gap_notes *self)
{
    return (batch_consumer){self, .take = source_is_live(self->opened->source) ? take : NULL};
}

bool gap_notes_finish(gap_notes *self, guint index, vsp_error **error)
{
    const uint64_t dropped = self->opened->source->dropped;
    vsp_sink *sink = SINK(self->opened, index);
    g_autofree char *what = g_strdup_printf("%" PRIu64 " events", dropped);

    return tell_sink(self, index, UINT64_MAX, error) &&
           (!dropped || !sink_takes_notes(sink) ||
            sink_note(sink, &(vsp_provenance){"dropped", "on_overload", what, "", "", ""}, error) ||
            sink_blame(sink, error));
}
