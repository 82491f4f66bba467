/* The file that a sink writes in place of its target: its name, its lock, and its way to the final name and back. */
#ifndef STREAM_UNFINISHED_H
#define STREAM_UNFINISHED_H

#include "stream/output.h"

typedef struct {
    const char *target;
    char *path, *log_path;
    int file;           /* open and locked, or -1 */
    vsp_output *output; /* from when the file is taken until it is let go */
    bool uses_output;   /* the sink writes through `output` */
    bool needed;        /* a checkpoint may refer to it */
    bool is_part;       /* it will hold only a part of its job's result */
    bool kept;          /* it was left under its own name */
} unfinished;

/* What a checkpoint knows of it. */
typedef struct {
    uint64_t inode;
    output_mark mark; /* zeros if the sink writes the file its own way */
} unfinished_state;

/* Makes no file yet. The target must outlive it. */
unfinished *unfinished_new(const char *target);
void unfinished_free(unfinished *self);

/* Makes it empty, in place of one that an earlier job left. Refused while another job has it. */
bool unfinished_create(unfinished *self, vsp_error **error);
/* Before that: gives such a file another name, unless it is empty. */
bool unfinished_set_aside(unfinished *self, const char *name, bool *is_moved, vsp_error **error);
/* The first such name that no file has, as in hits.unfinished-000001.h5. */
char *unfinished_spare_name(const unfinished *self);
/* Waits until the disk has it, under its name. */
bool unfinished_save(unfinished *self, unfinished_state *state, vsp_error **error);
/* Takes it back to that state, even if it has been given the final name since. One that is refused stays as it is. */
bool unfinished_resume(unfinished *self, const unfinished_state *state, vsp_error **error);
/* Waits until the disk has all that was written. */
bool unfinished_check(const unfinished *self, vsp_error **error);
/* Gives it the final name, or else keeps it. */
bool unfinished_publish(unfinished *self, vsp_error **error);
/* The same with another name than the target's, which no file may have. */
bool unfinished_publish_as(unfinished *self, const char *name, vsp_error **error);
/* Closes it, and removes it unless `keep` is set. Does nothing unless it was created or resumed. */
void unfinished_let_go(unfinished *self, bool keep);

#endif
