/* What the monitor says at each path. One thread at a time may call it. */
#ifndef MONITOR_ANSWERS_H
#define MONITOR_ANSWERS_H

#include <glib.h>

#include <vesper/monitor.h>

typedef struct {
    unsigned status; /* HTTP's */
    const char *type;
    GBytes *body;
} answer;

/* Takes the text. */
answer answer_of(unsigned status, const char *type, char *text);
/* A line of plain text. */
answer answer_refusal(unsigned status, const char *reason);

typedef struct answers answers;

answers *answers_new(void);
void answers_free(answers *self);
/* From now on they are about that run, which may be NULL. */
void answers_show(answers *self, vsp_run *run);
/* `span` is the query's value of that name, or NULL. The caller releases the body. */
answer answers_get(answers *self, const char *path, const char *span);

#endif
