/* What can be told of a chunk without the ones before it, and so on any thread. */
#ifndef TIMEPIX_SURVEY_H
#define TIMEPIX_SURVEY_H

#include "kinds.h"
#include "words.h"

#ifndef STRETCH_BITS
#define STRETCH_BITS 20
#endif

enum {
    STRETCH_WORDS = (1 << STRETCH_BITS) / WORD,
    /* A stretch has all of the last chunk that starts in it. */
    STRETCH_PAGE_WORDS = STRETCH_WORDS + (1 << 13),
    SPAN_HITS = 512,
    /* A file without headers is cut into chunks at each multiple of this many words. */
    BARE_CHUNK_WORDS = MIN(512, STRETCH_WORDS)
};

/* A word that is no hit; or up to SPAN_HITS hits in a row, with no step of over SILENCE between them. */
typedef struct {
    uint64_t word;  /* the first */
    uint32_t index; /* of that word among those that were surveyed */
    uint32_t place; /* where its hits lie among them, which is there too unless they have been moved */
    uint16_t hits;  /* 0 if it is no hit */
    uint16_t without_tot;
    uint8_t chip;
    bool goes_on; /* the next finding's hits lie within seconds of the first of these */
    bool ends_chunk;
    int32_t earliest, latest; /* in ticks from the first */
} finding;

/* Adds the findings for a chunk of that many words from words[first] on. False, with none added, if it is damaged. */
bool survey_chunk(const uint64_t *words, size_t first, size_t count, uint8_t chip, GArray *findings);

/* Of some of a finding's hits, in ticks from the one that it starts with. */
period survey_times(const uint64_t *words, size_t count, uint64_t first);

#endif
