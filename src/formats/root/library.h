/* Calling ROOT as a guest in another program: silently, and with its errors as Vesper's. Within the module a failure
 * is an exception, which attempt() ends at the border to C. */
#ifndef FORMATS_ROOT_LIBRARY_H
#define FORMATS_ROOT_LIBRARY_H

#include <functional>
#include <string>

#include <vesper/base.h>

namespace root
{

struct Failure {
    vsp_error_code code;
    std::string message;
};

[[noreturn]] void fail(vsp_error_code code, const char *format, ...) VSP_PRINTF(2);
/* Takes the error. */
[[noreturn]] void fail(vsp_error *error);

/* For what a file says of itself. `otherwise` is as in "a basket has no end". */
inline void expect(bool holds, const char *otherwise)
{
    if (!holds)
        fail(VSP_ERROR_DATA, "it is damaged: %s.", otherwise);
}

/* Runs `work`, during which ROOT prints nothing. False if it throws, or if ROOT reports an error. Thread-safe. */
bool attempt(vsp_error **error, const std::function<void()> &work);
/* The same for work that makes, reads or deletes ROOT's objects, and so needs its interpreter. One runs at a time. */
bool attempt_with_objects(vsp_error **error, const std::function<void()> &work);
/* Within those: throws the first error that ROOT has reported, which it does without failing the call. */
void check_reports();
/* Within attempt(): starts the interpreter, which takes 0.2 s the first time. */
void start_interpreter();

} // namespace root

#endif
