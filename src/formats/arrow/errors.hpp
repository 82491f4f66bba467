/* Within the module an error is an exception, as in Parquet's library. None leaves it. */
#ifndef FORMATS_ARROW_ERRORS_HPP
#define FORMATS_ARROW_ERRORS_HPP

#include <arrow/result.h>
#include <glib.h>
#include <stdexcept>
#include <string>

#include "formats/arrow/module.h"

inline void check(const arrow::Status &status)
{
    if (!status.ok())
        throw std::runtime_error(status.message());
}

template <typename T> T take(arrow::Result<T> result)
{
    check(result.status());
    return result.MoveValueUnsafe();
}

/* Frees the error. */
inline arrow::Status status_of(vsp_error *error)
{
    arrow::Status status = arrow::Status::IOError(vsp_error_message(error));

    vsp_error_free(error);
    return status;
}

/* Calls `work`, and returns whether it has ended well. The libraries' messages may quote a damaged file's bytes. */
template <typename Work> bool attempt(vsp_error **error, vsp_error_code code, Work work)
{
    try {
        work();
        return true;
    } catch (const std::exception &problem) {
        g_autofree char *text = g_utf8_make_valid(problem.what(), MIN(strlen(problem.what()), 1000));
        for (char *letter = text; *letter; letter++)
            *letter = g_ascii_iscntrl(*letter) ? ' ' : *letter;
        return vsp_error_set(error, code, "%s%s", g_strchomp(text), g_str_has_suffix(g_strchomp(text), ".") ? "" : ".");
    }
}

#endif
