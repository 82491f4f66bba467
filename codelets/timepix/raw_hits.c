#include "raw_hits.h"

#include <vesper/slices.h>

VSP_TABLE(tpx_raw_hit, (double, time_ns), (uint64_t, word), (uint16_t, tot), (uint8_t, chip), (uint8_t, column),
          (uint8_t, row));

static bool decodes_words(const vsp_source *source)
{
    const vsp_schema *wanted;
    bool found = false;

    for (size_t i = 0; (wanted = vsp_source_wanted(source, i, &(bool){false})); i++)
        found |= vsp_schema_find(wanted, "word") >= 0;
    return found;
}

int raw_hits_declare(vsp_source *source, vsp_error **error)
{
    const vsp_params *params = vsp_source_params(source);
    size_t count;
    const int64_t *offsets = vsp_param_list(params, "offset_ns", &count);
    vsp_schema schema = *VSP_SCHEMA(tpx_raw_hit);

    for (size_t i = 0; i < count; i++) {
        if (fabs((double)offsets[i]) > TPX_FARTHEST_EVENT_NS && decodes_words(source)) {
            vsp_param_refuse(params, "offset_ns", error,
                             "words are decoded by their event's time, so it may be at most %g. Give the other inputs "
                             "the opposite offset.",
                             TPX_FARTHEST_EVENT_NS);
            return -1;
        }
    }
    vsp_source_reach_time(source, -INFINITY);
    schema.name = "raw_hits";
    return vsp_source_declare(source, &schema, error);
}

bool raw_hits_list(vsp_source *source, int index, int64_t near_ticks, vsp_error **error)
{
    const vsp_table *words = vsp_source_table(source, 0);
    const uint32_t first = vsp_table_offsets(words)[vsp_table_events(words) - 1], rows = vsp_table_rows(words) - first;
    const uint64_t *values = (const uint64_t *)vsp_table_column(words, 0) + first;
    const uint8_t *chips = (const uint8_t *)vsp_table_column(words, 1) + first;
    void *columns[6];

    if (!vsp_table_append(vsp_source_table(source, index), rows, columns, error))
        return false;
    for (uint32_t i = 0; i < rows; i++) {
        const uint64_t word = values[i];
        ((double *)columns[0])[i] = (double)tpx_hit_ticks(word, near_ticks) * TPX_TICK_NS;
        ((uint64_t *)columns[1])[i] = word;
        ((uint16_t *)columns[2])[i] = tpx_tot(word);
        ((uint8_t *)columns[3])[i] = chips[i];
        ((uint8_t *)columns[4])[i] = (uint8_t)tpx_column(tpx_address(word));
        ((uint8_t *)columns[5])[i] = (uint8_t)tpx_row(tpx_address(word));
    }
    return true;
}
