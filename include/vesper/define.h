/* Types that are defined while a program runs, and may be defined again, as in a notebook. vesper.h doesn't include
 * this. docs/embedding.md is the manual. */
#ifndef VESPER_DEFINE_H
#define VESPER_DEFINE_H

#include <vesper/native.h>

VSP_BEGIN_DECLS

/* Registers a descriptor, which must stay valid for good, in place of the one of its kind and name that was last
 * defined by either of these two calls. Plans that exist keep the old one. Checkpoints and shards know its code by
 * `digest`, which is copied. Thread-safe. */
VSP_API void vsp_define(vsp_kind kind, const void *descriptor, const char *digest);
/* Loads the plugin at that path, and defines each of its types so. Thread-safe. */
VSP_API bool vsp_define_plugin(const char *path, vsp_error **error);

/* TAILOR(function) lets a type's tables and code depend on its section, as those of a network depend on its file. The
 * function is called for each section of the type before the job is wired, perhaps several times. Its error must name
 * the place, as that of vsp_param_refuse() does. Such a type runs only in a job. */
typedef struct vsp_tailor vsp_tailor;
typedef bool (*vsp_tailor_function)(vsp_tailor *tailor, vsp_error **error);
/* Returns false to stop, with the error set. The table lasts until it returns. */
typedef bool (*vsp_payload_visitor)(const vsp_table *table, void *data, vsp_error **error);

/* They last until the TAILOR returns. */
VSP_API const vsp_params *vsp_tailor_params(const vsp_tailor *tailor);
/* The section's name. */
VSP_API const char *vsp_tailor_name(const vsp_tailor *tailor);
/* Visits each different payload that a CONDITION_OR_FILE has, in the order of their intervals, or only the first if it
 * comes from a plugin's provider. Fails if it has none. The error gets the place. */
VSP_API bool vsp_tailor_visit(vsp_tailor *tailor, const char *name, vsp_payload_visitor visit, void *data,
                              vsp_error **error);
/* Adds items after the type's own, once. What they point to must last until `destroy` is called. The factory starts
 * with `state` as if its set-up had kept that. */
VSP_API void vsp_tailor_add(vsp_tailor *tailor, const vsp_item *items, void *state, void (*destroy)(void *));

/* CONDITION_OR_FILE(schema, name) is a condition that the key `name` binds. A value that is no section's name is a
 * file, which then becomes the condition SECTION_name. COLUMNS(name) is as OPTIONAL_COLUMNS, but required. In a size,
 * `name.given` is the table that those columns are of. */
#define VSP_I_ITEM_CONDITION_OR_FILE(table, name) WHOLE, table, name, VSP_ITEM_MAY_BE_FILE
#define VSP_I_ITEM_COLUMNS(name) TABLE, in, vsp_number, name, VSP_ITEM_INPUT, VSP_ITEM_IS_COLUMN | VSP_ITEM_IS_SEVERAL,
#define VSP_I_ITEM_TAILOR(function)                                                                                    \
    OTHER, VSP_I_ENTRY(VSP_ITEM_TAILOR, NULL, NULL, 0, NULL, (1 ? (function) : (vsp_tailor_function)NULL))

/* The rest is for one host function that serves as the step of many such factories. */

VSP_API const vsp_factory_type *vsp_call_type(const vsp_call *call);
/* For the condition that the step declares under that name: a number that no other payload has in this process. */
VSP_API uint64_t vsp_call_payload(const vsp_call *call, const char *name);
/* The same for native code, which also gets the payload's table as it lies on the host. That condition must not be a
 * derived one. */
VSP_API uint64_t vsp_native_payload(const vsp_native *call, const char *name, const vsp_table **table);

/* Numbers that lie side by side in each row of a column: `count` of them, and `stride` from one row to the next. */
typedef struct vsp_numbers {
    const void *values;
    vsp_type type;
    uint32_t count, stride;
    const uint32_t *offsets; /* of their table's events */
} vsp_numbers;

/* Those of the type's COLUMNS from that index on, as they lie in the job's table. A step that doesn't declare the item
 * itself reads them so, and they then aren't turned into doubles. `count` is 0 past the last. */
VSP_API vsp_numbers vsp_call_numbers(const vsp_call *call, const char *name, uint32_t index);

/* Fails the job for a cause that is no one event's, whatever `on_error` says. */
VSP_API void vsp_call_fail_batch(vsp_call *call, const char *message);

VSP_END_DECLS

#endif
