/* The bytes of a ROOT file that is read, wherever they are. */
#ifndef FORMATS_ROOT_INPUT_H
#define FORMATS_ROOT_INPUT_H

#include <memory>
#include <span>

#include <vesper/bulk.h>

#include "formats/root/library.h"

namespace root
{

struct Extent {
    uint64_t offset, size;
    void *to;
};

class Input
{
  public:
    /* A file, or an address if the stream's path is one. The stream must outlive it. */
    static std::unique_ptr<Input> open(const vsp_stream *stream);
    static std::unique_ptr<Input> in_memory(const void *bytes, size_t size);
    virtual ~Input() = default;

    /* Fails unless the file has those bytes. Call it before making room for them. */
    void check(uint64_t offset, uint64_t count) const;
    /* Thread-safe. A server gets one request for them all. */
    void read(std::span<const Extent> extents) const;
    void read(Extent one) const
    {
        read({&one, 1});
    }

    uint64_t size = 0;
    bool is_remote = false;

  private:
    virtual void fetch(std::span<const Extent> extents) const = 0;
};

/* Fails unless those compressed bytes say that they hold `size`. Call it before making room for that. */
void check_packed(std::span<const uint8_t> packed, uint64_t size);
/* Decompresses what check_packed() has accepted, which is shorter than `size`. Thread-safe. */
void unpack(std::span<const uint8_t> packed, uint8_t *to, uint64_t size);

} // namespace root

#endif
