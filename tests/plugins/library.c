/* A factory for each operation of the library. test_model.py has what each must give. */
#include "model.h"

VSP_TABLE(total, (int64_t, keys), (uint32_t, smalls), (float, reals), (double, values));
VSP_TABLE(kept, (int64_t, wide), (REF(rows), row));
VSP_TABLE(group, (int32_t, key), (RANGE(rows), members));
VSP_TABLE(bin, (RANGE(binned), members));
VSP_TABLE(flag, (uint8_t, keep), (int64_t, wide));
VSP_TABLE(triple, (int32_t, i32), (float, triple, 3), (RANGE(rows), rest));

VSP_FACTORY(scan, IN(row, rows), OUT_LIKE(number, scanned, rows), SCAN(rows.key, scanned.n));

VSP_FACTORY(sum, IN(row, rows), OUT_EVENT(total, totals), SUM(rows.key, totals.keys), SUM(rows.small, totals.smalls),
            SUM(rows.real, totals.reals), SUM(rows.value, totals.values));

VSP_STEP(flag_rows, IN(row, rows), SCRATCH(flag, flags, rows))
{
    VSP_FOR_ROWS(i, rows) {
        flags.keep[i] = rows.small[i] % 3 == 0;
        flags.wide[i] = rows.wide[i];
    }
}

VSP_FACTORY(compact, STEP(flag_rows), EMIT(kept, compacted), COMPACT(flags.keep, compacted));

VSP_FACTORY(sort, IN(row, rows), IN(triple, typed), OUT_LIKE(kept, by_key, rows), OUT_LIKE(kept, by_wide, rows),
            OUT_LIKE(kept, by_real, rows), OUT_LIKE(kept, by_value, rows), OUT_LIKE(triple, arrays, typed),
            SORT(rows.key, by_key), SORT(rows.wide, by_wide), SORT(rows.real, by_real), SORT(rows.value, by_value),
            SORT(typed.i32, arrays));

VSP_FACTORY(bin, IN(row, rows), PARAM(int, count, 3), OUT_LIKE(kept, binned, rows), OUT(bin, bins, count),
            BIN(rows.key, binned, bins));

VSP_STEP(sum_groups, IN(row, rows), IN(group, groups), UPDATE(number, group_sums), TEAM(4))
{
    VSP_FOR_GROUPS(g, groups) {
        VSP_TEAM_FOR(i, vsp_follow_range(rows, vsp_event_of(groups, g), groups.members[g]))
            vsp_atomic_add(&group_sums.n[g], rows.small[i]);
    }
}

VSP_FACTORY(groups, IN(row, rows), EMIT(group, groups), GROUP(rows.key, groups), OUT_LIKE(number, group_sums, groups),
            ZERO(group_sums), STEP(sum_groups));

/* The rest is for test_library.py. */

VSP_FACTORY(sort_wide, IN(row, rows), OUT_LIKE(kept, by_wide, rows), SORT(rows.wide, by_wide));

/* More columns than one launch moves, and rows of an odd size. */
#define FIVE(c) (int16_t, c##0), (int16_t, c##1), (int16_t, c##2), (int16_t, c##3), (int16_t, c##4)
VSP_TABLE(broad, FIVE(a), FIVE(b), FIVE(c), FIVE(d), FIVE(e), (uint8_t, three, 3), (int32_t, key));

VSP_STEP(emit_broad, IN(row, rows), SCRATCH_EMIT(broad, emitted, rows))
{
    VSP_FOR_ROWS(i, rows) {
        for (uint32_t k = 0; k < rows.small[i] / 100U; k++) {
            VSP_EMIT(made, emitted);
            emitted.a0[made] = (int16_t)rows.wide[i];
            emitted.e4[made] = (int16_t)k;
            emitted.key[made] = rows.key[i];
            for (uint32_t j = 0; j < 3; j++)
                emitted.three[made][j] = (uint8_t)(rows.small[i] + j);
        }
    }
}

VSP_FACTORY(broad, STEP(emit_broad), OUT_LIKE(broad, sorted, emitted), SORT(emitted.key, sorted));
