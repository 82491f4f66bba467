/* Exact sums of doubles on the host. Each is a vsp_compact_sum, and only one whose terms don't all fit that has a
 * vsp_sum beside it. A position counts bits from 2^-1074 upwards. */
#ifndef TABLE_EXACT_SUM_H
#define TABLE_EXACT_SUM_H

#include "base/base.h"

/* digits × 2^position, or infinities. */
typedef struct {
    int64_t digits;
    int32_t position;
} sum_term;

enum {
    /* The digits of such a term have these bits, and both for a NaN. */
    INFINITE_POSITION = -1,
    PLUS_INFINITY = 1,
    MINUS_INFINITY = 2,
    COMPACT_SUM_TERMS = 6
};

/* The vsp_sums that lie beside some compact sums. A compact sum names its own by the index plus 1. */
typedef struct {
    vsp_sum *at;
    uint32_t count, room;
    bool short_of_memory; /* an allocation failed, so a term has been lost */
} wide_sums;

/* The term that equals the double with those bits. */
sum_term sum_term_of(uint64_t bits);
/* Splits a task's sum into terms that add up to it. */
void compact_sum_terms(const vsp_compact_sum *self, sum_term terms[COMPACT_SUM_TERMS]);

void exact_sum_add_term(vsp_compact_sum *self, wide_sums *wides, sum_term term);
/* Leaves out the vsp_sum that `other` may name, which the caller adds. */
void exact_sum_add_compact(vsp_compact_sum *self, wide_sums *wides, const vsp_compact_sum *other);
void exact_sum_add_wide(vsp_compact_sum *self, wide_sums *wides, const vsp_sum *other);
/* The nearest double, ties to even. */
double exact_sum_round(const vsp_compact_sum *self, const wide_sums *wides);
/* What that double lacks of the sum, rounded likewise. 0 if it isn't finite. */
double exact_sum_rest(const vsp_compact_sum *self, const wide_sums *wides);

#endif
