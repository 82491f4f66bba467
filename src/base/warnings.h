/* The process's latest warnings, for those who look at a job while it runs. Thread-safe. */
#ifndef BASE_WARNINGS_H
#define BASE_WARNINGS_H

#include "base/base.h"

typedef struct {
    uint64_t ns; /* as now_ns() */
    char *text;
} timed_message;

/* An array of timed_message, which frees their texts. */
GArray *messages_new(void);
/* Adds one, and drops the oldest if there are many. Takes the text. */
void messages_add(GArray *messages, timed_message added);
/* Appends copies of those that have come since then. */
void messages_copy(const GArray *messages, uint64_t since_ns, GArray *to);

void warnings_note(const char *message);
/* As messages_copy(). */
void warnings_copy(uint64_t since_ns, GArray *to);

#endif
