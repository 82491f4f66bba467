/* This folder is the vesper command, with one file for each subcommand. It uses the public API alone, and nothing calls
 * it. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <glib.h>
#include <stdio.h>
#include <string.h>

#include <vesper.h>

enum {
    EXIT_DONE,
    EXIT_FAILED,
    EXIT_USAGE,
    EXIT_SIGNAL = 128
};

static inline void stop_runtime(vsp_runtime *runtime)
{
    vsp_runtime_stop(runtime, NULL);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_error, vsp_error_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_job, vsp_job_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_runtime, stop_runtime)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_plan, vsp_plan_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_run, vsp_run_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_store, vsp_store_close)

typedef struct {
    int rank; /* the help lists them by rank, then by name */
    const char *name, *summary;
    int (*run)(char **arguments); /* takes those from its own name on, and returns the exit status */
} subcommand;

void add_subcommand(const subcommand *entry);

/* Defines `vesper NAME`. A body follows, as for subcommand.run. */
#define SUBCOMMAND(name, rank, summary)                                                                                \
    static int command_##name(char **arguments);                                                                       \
    __attribute__((constructor)) static void add_##name##_command(void)                                                \
    {                                                                                                                  \
        static const subcommand entry = {rank, #name, summary, command_##name};                                        \
        add_subcommand(&entry);                                                                                        \
    }                                                                                                                  \
    static int command_##name(char **arguments)

typedef struct {
    const char *name;     /* "run", or "conditions add" */
    const char *operands; /* "JOB [TABLE]" */
    const char *summary;
    guint least, most;
    const char *unused; /* those of job_options that it has no use for, with spaces between. May be NULL */
} usage;

/* Returns the operands, or NULL with the error set. The entries may be NULL. --help prints and exits. */
char **parse_options(const usage *how, char **arguments, const GOptionEntry *entries, const GOptionEntry *more,
                     vsp_error **error);

/* The options that set keys of a job. */
extern const GOptionEntry job_options[];
bool apply_job_options(vsp_job *job, vsp_error **error);
/* The same for a job from that file, which also looks whether its plugins have been built. */
bool adjust_job(vsp_job *job, const char *path, vsp_error **error);
vsp_job *load_job(const char *path, vsp_error **error);
/* As load_job(), for a command that only plans the job, and so records no trace. */
vsp_job *load_job_to_look_at(const char *path, vsp_error **error);

typedef vsp_runtime *(*runtime_starter)(const vsp_job *job, vsp_error **error);
vsp_runtime *start_runtime(const vsp_job *job, vsp_error **error);
/* As one of the ranks that mpirun has started, if it has. */
vsp_runtime *start_rank(const vsp_job *job, vsp_error **error);

typedef struct {
    const char *summary; /* a path, or NULL */
    bool quiet;
    runtime_starter start; /* NULL for start_runtime() */
    const char *monitor;   /* the address to serve it at, or NULL */
    double recent_seconds; /* for that */
} run_settings;

/* Runs a job to its end and returns the exit status. If `job` is NULL, `error` says why. Takes the error. */
int run_job(const vsp_job *job, vsp_error *error, run_settings settings);
/* The whole of a command that runs a job file. `own`, unless NULL, is its option in place of --no-mpi and the
 * monitor's. */
int run_job_file(const usage *how, char **arguments, const GOptionEntry *own,
                 vsp_job *(*load)(const char *path, vsp_error **error), runtime_starter start);

/* Starts the runtime. From then on a crash says where it happened, and SIGUSR1 what is in flight. */
vsp_runtime *start_guarded(runtime_starter start, const vsp_job *job, vsp_error **error);

void catch_signals(void);
/* The number of the signal that has been caught, or 0. */
int caught_signal(void);
/* False, with the error set, once one has been caught. */
bool check_signals(vsp_error **error);

void start_messages(vsp_log_level level);
/* Adds notices to the warnings. */
void show_notices(void);
/* Later messages name that rank, unless it is 0. */
void set_rank_of_messages(unsigned rank);
/* Shows a line on a terminal until the next message. NULL removes it. */
void show_progress(const char *line);
void show_message(const char *message);
/* Async-signal-safe. The text has its own line ends. */
void say_from_handler(const char *text);
int exit_status(const vsp_error *error);
/* Prints the error, if there is one, and returns the exit status for it. */
int report(const vsp_error *error);
/* Prints and frees it. */
void print_text(char *text);

/* Makes a private folder for files that a command needs only while it runs. Returns NULL with the error set. */
char *make_scratch(vsp_error **error);
/* Removes a folder with all that is in it. */
void remove_scratch(const char *folder);

#endif
