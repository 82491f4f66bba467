#include "formats/root/file.h"

#include <cinttypes>

#include <TList.h>
#include <TObjString.h>

namespace root
{
namespace
{

/* With this option TFile's constructor leaves the opening to its subclass, and ROOT doesn't close the file at exit. */
constexpr const char *UNOPENED = "WEB_WITHOUT_GLOBALREGISTRATION";
/* TFile would parse a path as an address, and keep the unfinished one in the file. */
constexpr const char *NAME = "vesper.root";
constexpr int NO_DESCRIPTOR = -2;
constexpr unsigned DEEPEST_FOLDER = 32;

bool is_folder(const TKey &key)
{
    return std::string_view(key.GetClassName()).starts_with("TDirectory");
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST_FOLDER */
void add_keys(TDirectory *folder, const std::string &prefix, unsigned depth, bool (*fits)(const TKey &), Keys &found)
{
    expect(folder && depth < DEEPEST_FOLDER, "a folder can't be read");
    for (TObject *item : *folder->GetListOfKeys()) {
        auto *key = static_cast<TKey *>(item);
        const std::string path = prefix + key->GetName();
        if (is_folder(*key) && path != OWN_FOLDER)
            add_keys(folder->GetDirectory(key->GetName()), path + "/", depth + 1, fits, found);
        else if (fits(*key) && (!found.contains(path) || found[path]->GetCycle() < key->GetCycle()))
            found[path] = key;
    }
}

} // namespace

File::File(const Input &from, const char *path) : TFile(NAME, UNOPENED), input(&from)
{
    char mark[4] = {};

    from.read({0, std::min<uint64_t>(from.size, sizeof mark), mark});
    if (memcmp(mark, "root", sizeof mark) != 0)
        fail(VSP_ERROR_DATA, from.size ? "it is not a ROOT file." : "it is empty, and so not a ROOT file.");
    SetName(path);
    fD = NO_DESCRIPTOR;
    Init(false);
    /* TFile's destructor would close the descriptor if this constructor threw. */
    fD = -1;
    if (fEND > 0 && static_cast<uint64_t>(fEND) > from.size)
        fail(VSP_ERROR_DATA, "it is cut short: it has %" PRIu64 " bytes of %lld.", from.size, fEND);
    if (fEND && !fSeekFree)
        fail(VSP_ERROR_DATA, "the program that wrote it hasn't closed it, so it may lack events.");
    check();
    expect(!IsZombie(), "ROOT can't open it");
    fD = NO_DESCRIPTOR;
}

File::File(vsp_output *to, bool exists, int compression) : TFile(NAME, UNOPENED, "", compression), output(to)
{
    fOption = exists ? "UPDATE" : "CREATE";
    fWritable = true;
    fD = NO_DESCRIPTOR;
    /* A tree would otherwise go on in a second file after 100 GB. */
    SetBit(kCancelTTreeChangeRequest);
    Init(!exists);
}

/* Only Close() completes a file. */
File::~File()
{
    output = nullptr;
    fWritable = false;
    Close();
}

void File::check()
{
    if (failure)
        std::rethrow_exception(failure);
    check_reports();
}

void File::check_key(const TKey &key) const
{
    const int packed = key.GetNbytes() - key.GetKeylen();

    expect(key.GetKeylen() > 0 && packed >= 0 && key.GetObjlen() >= 0, "an object has an impossible size");
    if (!input || key.GetObjlen() == packed)
        return;
    input->check(static_cast<uint64_t>(key.GetSeekKey()), static_cast<uint64_t>(key.GetNbytes()));

    std::vector<uint8_t> bytes(static_cast<size_t>(packed));
    input->read({static_cast<uint64_t>(key.GetSeekKey() + key.GetKeylen()), bytes.size(), bytes.data()});
    check_packed(bytes, static_cast<uint64_t>(key.GetObjlen()));
}

Keys File::find_all(bool (*fits)(const TKey &key))
{
    Keys found;

    add_keys(this, "", 0, fits, found);
    check();
    return found;
}

/* TDirectory::GetKey() takes the first cycle that is listed, and uproot lists the oldest first. */
TKey *File::find(const std::string &path)
{
    const size_t slash = path.rfind('/'), start = slash == std::string::npos ? 0 : slash + 1;
    const size_t end = std::min(path.find(';', start), path.size());
    TDirectory *folder = start > 1 ? GetDirectory(path.substr(0, slash).c_str()) : this;
    TKey *found = nullptr;

    check();
    if (!folder)
        return nullptr;
    for (TObject *item : *folder->GetListOfKeys()) {
        auto *key = static_cast<TKey *>(item);
        const bool has_cycle = end == path.size() || path.substr(end + 1) == std::to_string(key->GetCycle());
        if (has_cycle && !path.compare(start, end - start, key->GetName()) &&
            (!found || found->GetCycle() < key->GetCycle()))
            found = key;
    }
    return found;
}

std::optional<std::string> File::own_text(const char *name)
{
    TKey *key = find(std::string(OWN_FOLDER) + "/" + name);

    if (!key)
        return std::nullopt;
    return read<TObjString>(key)->GetString().Data();
}

void File::set_own_text(const char *name, const std::string &text)
{
    const TObjString object(text.c_str());

    mkdir(OWN_FOLDER, "", true)->WriteTObject(&object, name);
}

Metadata File::metadata()
{
    const std::optional<std::string> format = own_text(OWN_FORMAT);
    TKey *key = find(std::string(OWN_FOLDER) + "/" + OWN_METADATA);
    Metadata pairs;

    if (!format || !key)
        return pairs;
    if (*format != std::to_string(FILE_FORMAT))
        fail(VSP_ERROR_DATA, "it has format %s, and this Vesper reads %d. Use a newer one.", format->c_str(),
             FILE_FORMAT);

    const std::unique_ptr<TList> list = read<TList>(key);
    list->SetOwner();
    for (const TObject *pair : *list)
        pairs[pair->GetName()] = pair->GetTitle();
    return pairs;
}

void File::set_metadata(const Metadata &pairs)
{
    TList list;

    list.SetOwner();
    for (const auto &[key, value] : pairs)
        list.Add(new TNamed(key, value));
    set_own_text(OWN_FORMAT, std::to_string(FILE_FORMAT));
    GetDirectory(OWN_FOLDER)->WriteTObject(&list, OWN_METADATA);
}

Int_t File::Recover()
{
    if (!failure && fSeekKeys <= fBEGIN)
        failure = std::make_exception_ptr(Failure{VSP_ERROR_DATA, "it is damaged: it has no list of its objects."});
    return 0;
}

uint64_t File::length() const
{
    return input ? input->size : output ? vsp_output_size(output) : 0;
}

/* ROOT isn't written to be unwound, so a failure waits for check(). */
Int_t File::SysRead(Int_t, void *to, Int_t count)
{
    const uint64_t given = std::min<uint64_t>(std::max(count, 0), length() - std::min(position, length()));
    vsp_error *error = nullptr;

    try {
        if (given && input)
            input->read({position, given, to});
        else if (given && !vsp_output_read(output, position, to, given, &error))
            fail(error);
    } catch (...) {
        failure = failure ? failure : std::current_exception();
        errno = EIO;
        return -1;
    }
    position += given;
    return static_cast<Int_t>(given);
}

Int_t File::SysWrite(Int_t, const void *from, Int_t count)
{
    vsp_error *error = nullptr;

    if (output && !failure && !vsp_output_write(output, position, from, static_cast<size_t>(count), &error))
        failure = std::make_exception_ptr(Failure{vsp_error_get_code(error), vsp_error_message(error)});
    vsp_error_free(error);
    position += static_cast<uint64_t>(count);
    return count;
}

Long64_t File::SysSeek(Int_t, Long64_t offset, Int_t whence)
{
    position = static_cast<uint64_t>(offset) + (whence == SEEK_CUR ? position : whence == SEEK_END ? length() : 0);
    errno = EINVAL;
    return static_cast<Long64_t>(position);
}

Int_t File::SysStat(Int_t, Long_t *id, Long64_t *size, Long_t *flags, Long_t *changed)
{
    *id = *flags = *changed = 0;
    *size = static_cast<Long64_t>(length());
    return 0;
}

Int_t File::SysClose(Int_t)
{
    return 0;
}

Int_t File::SysSync(Int_t)
{
    return 0;
}

std::string list_paths(const Keys &keys)
{
    constexpr size_t SHOWN = 20;
    std::string text;
    size_t count = 0;

    for (const auto &[path, key] : keys) {
        if (count == SHOWN)
            return text + " and " + std::to_string(keys.size() - SHOWN) + " more";
        text += (!count ? "\"" : count + 1 == keys.size() ? " and \"" : ", \"") + path + "\"";
        count++;
    }
    return text;
}

} // namespace root
