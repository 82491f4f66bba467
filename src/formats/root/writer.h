/* A TTree or an RNTuple as the sink sees it. */
#ifndef FORMATS_ROOT_WRITER_H
#define FORMATS_ROOT_WRITER_H

#include "formats/root/data_set.h"

namespace root
{

struct WrittenField : Field {
    size_t counter = 0; /* for a list, the earlier field that has its lengths */
};

/* One field of one batch, in Arrow's layout. Offsets start from 0. */
struct Values {
    const uint32_t *offsets;      /* for a list */
    const uint32_t *text_offsets; /* for text */
    const uint8_t *bytes;
};

/* The bytes of a checkpoint, as words. */
using Token = std::vector<uint64_t>;

/* write() is for attempt(), and the rest for attempt_with_objects(). */
class Writer
{
  public:
    virtual ~Writer() = default;
    virtual void write(std::span<const Values> fields, uint32_t entries) = 0;
    /* Gives all entries so far to the file, and adds to the token what the file's Write() won't keep. */
    virtual void save(Token &token) = 0;
    /* Before the file's Close(). */
    virtual void finish() = 0;
};

struct WriterSetup {
    vsp_sink *sink;
    File &file;
    const std::string &name;
    const std::vector<WrittenField> &fields;
    bool resumes;
    std::span<const uint64_t> token;
};

/* All but the token must outlive the result. */
std::unique_ptr<Writer> start_ntuple(const WriterSetup &setup);
std::unique_ptr<Writer> start_tree(const WriterSetup &setup);

} // namespace root

#endif
