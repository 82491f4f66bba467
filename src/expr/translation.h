/* expr/ turns a job's expressions into factories of the kernel language, and has those compiled. run/ calls it before
 * the job is planned, and nothing later knows of expressions.
 *
 * What a job reads has to be known before its source is opened, and the columns' types are known only afterwards. So
 * the expressions are checked twice: leniently, for what they name, and then in earnest.
 *
 *   syntax, definitions         the job's text as trees
 *   evaluate                    trees as values, by operators and functions, on rows, datum and catalogue
 *   node                        what those compute
 *   needs, output               which definitions are stored, and with what columns
 *   kernel, statements, compile their source, and its machine code */
#ifndef EXPR_TRANSLATION_H
#define EXPR_TRANSLATION_H

#include "job/declared.h"
#include "job/source.h"
#include "runtime/runtime.h"

typedef struct translation translation;

/* Parses the job's expressions, and changes the keys that have them. Its plugins must have been loaded. Both arguments
 * must outlive it. */
translation *translation_new(vsp_job *job, const job_options *options, vsp_error **error);
void translation_free(translation *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(translation, translation_free)
/* Whether the job has no expressions. */
bool translation_is_empty(const translation *self);

/* Checks them as far as that can be done without the source. It comes before the rest. */
bool translation_find_needs(translation *self, const job_options *options, vsp_error **error);
/* Adds all that the job wants of its source to an array of wanted_table. */
void translation_add_wanted(const translation *self, GArray *wanted);
/* Puts factories in the place of the job's expressions, once its source is open. */
bool translation_finish(translation *self, const source_description *source, const vsp_runtime *runtime,
                        vsp_error **error);
/* After the source has failed to open: if an expression names what that lacks, the error says where instead. */
void translation_explain(const translation *self, vsp_error **error);

/* Keeps the compiled expressions of a job that has been translated beside its file, and counts their kernels. */
bool job_save_expressions(const declared_job *declared, unsigned *count, vsp_error **error);

#endif
