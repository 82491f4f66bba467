/* Types that are defined while a program runs, and may be defined again, as in a notebook. vesper.h doesn't include
 * this. docs/embedding.md is the manual. */
#ifndef VESPER_DEFINE_H
#define VESPER_DEFINE_H

#include <vesper/factory.h>

VSP_BEGIN_DECLS

/* Registers a descriptor, which must stay valid for good, in place of the one of its kind and name that was last
 * defined by either of these two calls. Plans that exist keep the old one. Checkpoints and shards know its code by
 * `digest`, which is copied. Thread-safe. */
VSP_API void vsp_define(vsp_kind kind, const void *descriptor, const char *digest);
/* Loads the plugin at that path, and defines each of its types so. Thread-safe. */
VSP_API bool vsp_define_plugin(const char *path, vsp_error **error);

/* The rest is for one host function that serves as the step of many such factories. */

VSP_API const vsp_factory_type *vsp_call_type(const vsp_call *call);
/* For the condition that the step declares under that name: a number that no other payload has in this process. */
VSP_API uint64_t vsp_call_payload(const vsp_call *call, const char *name);
/* Fails the job for a cause that is no one event's, whatever `on_error` says. */
VSP_API void vsp_call_fail_batch(vsp_call *call, const char *message);

VSP_END_DECLS

#endif
