/* From the camera's clocks, which wrap, go unread in pauses and may be reset, to times that only go on.
 *
 * Words pass straight to the framer while each follows closely on the one before. At the start and after a step in
 * time they are held back until a wider clock has told how often the narrower ones wrapped meanwhile. */
#ifndef TIMEPIX_TIMELINE_H
#define TIMEPIX_TIMELINE_H

#include "framer.h"
#include "released_clock.h"
#include "survey.h"

enum {
    CHIPS = 256,
    WIDER_CLOCKS = 3, /* than a hit's: a trigger's, a heartbeat's and the global time */
    GLOBAL_CLOCK_BITS = 52
};

/* A word that shows a time, or some hits in a row. */
typedef struct {
    span hits; /* of any other word, only `times` and `chip` */
    uint64_t word;
    int64_t shown; /* the time that its clock of `bits` bits shows */
    int64_t step;  /* from the latest time before it */
    file_position at;
    uint8_t bits, widest_after;
    bool goes_on, ends_chunk, starts_file;
} reading;

/* What a jump back in time is taken for, where no word tells. */
typedef enum {
    JUMP_STOPS,
    JUMP_IS_PAUSE,
    JUMP_IS_RESET
} jump_rule;

/* What the framer has had of the acquisition. */
typedef struct {
    bool exists;
    int64_t first, longest_step;
    uint8_t first_chip;
    int64_t left_at;                 /* the time before the latest silence */
    int64_t of_chip[CHIPS];          /* the latest time of each, or the first of all */
    int64_t unchecked[WIDER_CLOCKS]; /* the weightiest step since each wider clock was last read */
    int edge_counts[TRIGGER_KINDS];  /* the camera's latest count of each kind, or -1 */
} history;

typedef struct {
    framer *events;
    jump_rule on_jump;
    int64_t back; /* a longer step back isn't put down to hits that come late */

    int64_t now;               /* the latest time */
    int known_bits;            /* of that time: those of the widest clock so far, or 0 */
    int64_t lag;               /* by which times are less than the camera's, if it told them too late */
    int64_t global_low[CHIPS]; /* a global time's first word, or -1 */
    bool starts_file;

    GArray *doubted; /* readings of clock words that are out of step, until a hit or a trigger bears them out */
    GArray *held;    /* readings, with their times so far */
    size_t held_words;
    int awaited_bits; /* the width of the clock that can confirm the held times, or 0 */
    int64_t heaviest; /* the weight of their weightiest step */
    int64_t waited;   /* the time since that, with no step as more than a second */
    int jump;         /* the latest of them that jumps by seconds, or -1 */
    uint64_t crossed; /* the chips that have been heard from since */
    history past;
    released_clock released;
} timeline;

bool timeline_init(timeline *self, framer *events, vsp_error **error);
void timeline_clear(timeline *self);
/* The words that follow are those of another file, which may go on from these or start over. */
void timeline_next_file(timeline *self);
/* Takes a chunk's findings, moves `next` past them, and gives the source the events that are complete. The words that
 * were surveyed start at that position, and are copied unless they are those of the page. */
vsp_read_result timeline_add(timeline *self, const finding **next, const uint64_t *words, page *of, file_position start,
                             vsp_error **error);
/* For workers that look for passages. */
passage_rules timeline_rules(const timeline *self);
/* Whether that passage can be added at once. If not, its chunks must be added in turn. */
bool timeline_accepts(const timeline *self, const passage *next);
/* It too gives the source the events that are complete. */
vsp_read_result timeline_add_passage(timeline *self, const passage *next, const char *path, vsp_error **error);
/* Hands the framer all that is held. VSP_READ_END if the job wants no more. */
vsp_read_result timeline_finish(timeline *self, vsp_error **error);

/* The rest is between timeline.c, which gives words their times, and jumps.c, which tells pauses from resets. */

#define HELD(timeline, index) (&g_array_index((timeline)->held, reading, index))

/* Moves the held readings from that one on, and with them the latest time. */
void timeline_shift(timeline *self, guint first, int64_t ticks);

typedef enum {
    RUNS_ON,
    STARTS_OVER,
    UNKNOWN /* with the error set */
} verdict;

/* For a held reading that jumps or starts a file, once the framer has had those before it. It may lengthen a pause. */
verdict judge_jump(timeline *self, guint index, vsp_error **error);

#endif
