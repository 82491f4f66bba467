/* A TFile whose bytes go through Vesper, so that checkpoints know what was read and can take back what was written. */
#ifndef FORMATS_ROOT_FILE_H
#define FORMATS_ROOT_FILE_H

#include <exception>
#include <map>
#include <optional>

#include <TFile.h>
#include <TKey.h>

#include "formats/root/input.h"

namespace root
{

/* The folder of what Vesper keeps beside the results, and the texts in it. */
constexpr const char *OWN_FOLDER = "vesper", *OWN_FORMAT = "format", *OWN_METADATA = "metadata", *OWN_SHARD = "shard";
constexpr int FILE_FORMAT = 1;
/* Keys of the metadata. The first names the data set that it describes, and the second is before a field's name. */
constexpr const char *KEY_DATA_SET = "vesper.root.tree", *KEY_COLUMN_OF = "vesper.root.column.";

using Metadata = std::map<std::string, std::string>;
/* By their paths, such as "muons/Events". */
using Keys = std::map<std::string, TKey *>;

/* All its functions are for attempt_with_objects(). */
class File final : public TFile
{
  public:
    /* Refuses a file that ROOT would have to recover. The input must outlive it. */
    File(const Input &from, const char *path);
    /* `exists` is for one that was last left by Write(). */
    File(vsp_output *to, bool exists, int compression);
    ~File() override;

    /* Throws the first failure of reading or writing, or else what ROOT has reported. */
    void check();
    /* The latest cycle of each object, in all folders but Vesper's own, of a class that `fits`. */
    Keys find_all(bool (*fits)(const TKey &key));
    /* By a path, which may end in a cycle, as in "muons/Events;2". Null if there is none. */
    TKey *find(const std::string &path);
    /* Fails if the object claims a size that its bytes don't have. */
    void check_key(const TKey &key) const;
    /* The caller owns the object, and must delete it before the file. */
    template <typename T> std::unique_ptr<T> read(TKey *key)
    {
        check_key(*key);
        std::unique_ptr<T> object(key->ReadObject<T>());
        check();
        expect(object != nullptr, "an object can't be read");
        return object;
    }

    std::optional<std::string> own_text(const char *name);
    void set_own_text(const char *name, const std::string &text);
    /* Empty unless a sink has written the file. Refuses a newer format. */
    Metadata metadata();
    void set_metadata(const Metadata &pairs);

  private:
    Int_t Recover() override;
    Int_t SysClose(Int_t) override;
    Int_t SysRead(Int_t, void *to, Int_t count) override;
    Int_t SysWrite(Int_t, const void *from, Int_t count) override;
    Long64_t SysSeek(Int_t, Long64_t offset, Int_t whence) override;
    Int_t SysStat(Int_t, Long_t *id, Long64_t *size, Long_t *flags, Long_t *changed) override;
    Int_t SysSync(Int_t) override;
    uint64_t length() const;

    const Input *input = nullptr;
    vsp_output *output = nullptr;
    uint64_t position = 0;
    std::exception_ptr failure;
};

/* "a, b and c", for messages. */
std::string list_paths(const Keys &keys);

} // namespace root

#endif
