#include "formats/root/library.h"

#include <cstdarg>
#include <mutex>
#include <utility>

#include <ROOT/RError.hxx>
#include <ROOT/RLogger.hxx>
#include <TDirectory.h>
#include <TError.h>
#include <TInterpreter.h>
#include <TROOT.h>
#include <TSystem.h>
#include <glib.h>

namespace root
{
namespace
{

/* The first error of this thread's attempt, or null outside one. A program that uses ROOT itself keeps its messages. */
thread_local std::string *reported;
ErrorHandlerFunc_t programs_handler;

/* A file may have classes that ROOT has no dictionary for, and that is no damage. */
bool is_about_classes(const char *location)
{
    for (const char *prefix : {"TClass", "TCling", "TInterpreter", "TStreamerInfo::Build", "TStreamerInfo::Compile",
                               "TProtoClass", "TGenCollection", "TEmulatedCollection", "TBranchElement::Init"}) {
        if (g_str_has_prefix(location, prefix))
            return true;
    }
    return false;
}

void handle_report(int level, Bool_t aborts, const char *location, const char *message)
{
    if (!reported)
        return programs_handler(level, aborts, location, message);
    if (aborts || level >= kFatal)
        throw Failure{VSP_ERROR_DATA, std::string("ROOT can't go on: ") + message + "."};
    if (level >= kError && reported->empty() && !(location && is_about_classes(location)))
        *reported = message;
}

/* RNTuple warns through this, and throws its errors. */
struct QuietLog final : ROOT::RLogHandler {
    bool Emit(const ROOT::RLogEntry &) override
    {
        return !reported;
    }
};

/* ROOT has taken a dozen signals while it was loaded. If its interpreter runs, the program had loaded it before. */
__attribute__((constructor)) void settle_in()
{
    if (!gCling)
        gSystem->ResetSignals();
    programs_handler = SetErrorHandler(handle_report);
    ROOT::RLogManager::Get().PushFront(std::make_unique<QuietLog>());
}

/* The first line, as a sentence's end. */
std::string tidy(std::string text)
{
    text.erase(std::min(text.find('\n'), text.size()));
    return text.erase(text.find_last_not_of(". ") + 1) + ".";
}

} // namespace

void fail(vsp_error_code code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    throw Failure{code, message};
}

void fail(vsp_error *error)
{
    const std::unique_ptr<vsp_error, decltype(&vsp_error_free)> owned(error, vsp_error_free);

    throw Failure{vsp_error_get_code(error), vsp_error_message(error)};
}

void check_reports()
{
    if (!reported->empty())
        fail(VSP_ERROR_DATA, "ROOT has failed on it: %s", tidy(std::exchange(*reported, "")).c_str());
}

bool attempt(vsp_error **error, const std::function<void()> &work)
{
    std::string first, *outer = std::exchange(reported, &first);
    bool done = false;

    try {
        work();
        check_reports();
        done = true;
    } catch (const Failure &failure) {
        vsp_error_set(error, failure.code, "%s", failure.message.c_str());
    } catch (const std::bad_alloc &) {
        vsp_error_set(error, VSP_ERROR_SYSTEM, "there is not enough memory for it.");
    } catch (const std::exception &other) {
        vsp_error_set(error, VSP_ERROR_DATA, "ROOT has failed on it: %s", tidy(other.what()).c_str());
    }
    reported = outer;
    return done;
}

/* The interpreter asks the compiler that ROOT was built with for its headers, and looks for that in PATH alone. */
void start_interpreter()
{
    static std::once_flag once;

    std::call_once(once, [] {
        const std::string path = g_getenv("PATH") ? g_getenv("PATH") : "/usr/bin:/bin";
        g_setenv("PATH", (path + ":" + TROOT::GetBinDir().Data()).c_str(), true);
        ROOT::EnableThreadSafety();
        TInterpreter::Instance();
        g_setenv("PATH", path.c_str(), true);
    });
}

/* Searching ROOT's libraries and headers for each class that a file names would take a second, and serve no column. */
bool attempt_with_objects(vsp_error **error, const std::function<void()> &work)
{
    static std::recursive_mutex lock;
    const std::lock_guard held(lock);

    return attempt(error, [&] {
        start_interpreter();
        const TInterpreter::SuspendAutoLoadingRAII no_libraries(gInterpreter);
        const TInterpreter::SuspendAutoParsing no_headers(gInterpreter);
        const TDirectory::TContext no_folder(nullptr);
        work();
    });
}

} // namespace root
