#include "formats/root/input.h"

#include <cinttypes>
#include <cstring>
#include <mutex>
#include <vector>

#include <ROOT/RRawFile.hxx>
#include <RZip.h>
#include <libdeflate.h>
#include <zstd.h>

namespace root
{
namespace
{

using ROOT::Internal::kZipHeaderSize;
using ROOT::Internal::RRawFile;
using Algorithm = ROOT::RCompressionSetting::EAlgorithm;

class Local final : public Input
{
  public:
    explicit Local(const vsp_stream *from) : stream(from)
    {
        if (vsp_stream_size(stream) < 0)
            fail(VSP_ERROR_USAGE, "ROOT can't read a pipe or a gzipped file. Unpack it into a plain file.");
        size = static_cast<uint64_t>(vsp_stream_size(stream));
    }

  private:
    void fetch(std::span<const Extent> extents) const override
    {
        for (const Extent &one : extents) {
            vsp_error *error = nullptr;
            const ptrdiff_t count = vsp_stream_read_at(stream, one.offset, one.to, one.size, &error);
            if (count < 0)
                fail(error);
            if (static_cast<uint64_t>(count) != one.size)
                fail(VSP_ERROR_DATA, "it was cut short while the job read it.");
        }
    }

    const vsp_stream *stream;
};

class Memory final : public Input
{
  public:
    Memory(const void *from, size_t count) : bytes(static_cast<const char *>(from))
    {
        size = count;
    }

  private:
    void fetch(std::span<const Extent> extents) const override
    {
        for (const Extent &one : extents)
            memcpy(one.to, bytes + one.offset, one.size);
    }

    const char *bytes;
};

/* Each thread that reads takes a connection, and leaves it for the next. */
class Remote final : public Input
{
  public:
    explicit Remote(const char *address)
    {
        RRawFile::ROptions unbuffered;

        unbuffered.fBlockSize = 0;
        start_interpreter();
        try {
            first = RRawFile::Create(address, unbuffered);
            idle.push_back(first->Clone());
            size = idle.back()->GetSize();
        } catch (const std::exception &cause) {
            fail(VSP_ERROR_SYSTEM, "it can't be fetched: %s", cause.what());
        }
        is_remote = true;
    }

  private:
    std::unique_ptr<RRawFile> connect() const
    {
        const std::lock_guard held(lock);

        if (idle.empty())
            return first->Clone();
        std::unique_ptr<RRawFile> taken = std::move(idle.back());
        idle.pop_back();
        return taken;
    }

    static void request(RRawFile &connection, std::span<RRawFile::RIOVec> parts)
    {
        if (parts.size() == 1)
            parts[0].fOutBytes = connection.ReadAt(parts[0].fBuffer, parts[0].fSize, parts[0].fOffset);
        else
            connection.ReadV(parts.data(), static_cast<unsigned>(parts.size()));
        for (const RRawFile::RIOVec &part : parts) {
            if (part.fOutBytes != part.fSize)
                fail(VSP_ERROR_SYSTEM, "the server has sent %zu bytes in place of %zu.", part.fOutBytes, part.fSize);
        }
    }

    void fetch(std::span<const Extent> extents) const override
    {
        std::unique_ptr<RRawFile> connection = connect();
        const RRawFile::RIOVecLimits limits = connection->GetReadVLimits();
        std::vector<RRawFile::RIOVec> parts;

        for (const Extent &one : extents) {
            for (uint64_t done = 0; done < one.size; done += parts.back().fSize) {
                parts.push_back({static_cast<char *>(one.to) + done, one.offset + done,
                                 std::min<size_t>(one.size - done, limits.fMaxSingleSize)});
            }
        }

        const size_t at_once = std::min<uint64_t>(
            limits.fMaxReqs,
            limits.HasSizeLimit() ? std::max<uint64_t>(limits.fMaxTotalSize / limits.fMaxSingleSize, 1) : parts.size());
        for (size_t done = 0; done < parts.size(); done += at_once)
            request(*connection, std::span(parts).subspan(done, std::min(at_once, parts.size() - done)));

        const std::lock_guard held(lock);
        idle.push_back(std::move(connection));
    }

    std::unique_ptr<RRawFile> first;
    mutable std::mutex lock;
    mutable std::vector<std::unique_ptr<RRawFile>> idle;
};

/* ROOT compresses in blocks of at most 16 MiB, each with a header. */
struct Block {
    Algorithm::EValues algorithm;
    int packed, size;

    explicit Block(std::span<const uint8_t> bytes) : algorithm(R__getCompressionAlgorithm(bytes.data(), bytes.size()))
    {
        expect(bytes.size() > kZipHeaderSize && algorithm != Algorithm::kUndefined &&
                   !R__unzip_header(&packed, bytes.data(), &size) && packed > kZipHeaderSize &&
                   static_cast<size_t>(packed) <= bytes.size(),
               "compressed data have no valid header");
    }

    /* R__unzip() would make a context for each block, inflate at half of libdeflate's speed, and print its errors. */
    bool unpack(const uint8_t *from, uint8_t *to)
    {
        thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd(ZSTD_createDCtx(), ZSTD_freeDCtx);
        thread_local const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> zlib(
            libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
        const uint8_t *data = from + kZipHeaderSize;
        const auto count = static_cast<size_t>(packed - kZipHeaderSize), room = static_cast<size_t>(size);
        int made = 0;

        if (!zstd || !zlib)
            throw std::bad_alloc();
        if (algorithm == Algorithm::kZSTD)
            return ZSTD_decompressDCtx(zstd.get(), to, room, data, count) == room;
        if (algorithm == Algorithm::kZLIB)
            return libdeflate_zlib_decompress(zlib.get(), data, count, to, room, nullptr) == LIBDEFLATE_SUCCESS;
        R__unzip(&packed, from, &size, to, &made);
        return made == size;
    }
};

} // namespace

std::unique_ptr<Input> Input::open(const vsp_stream *stream)
{
    if (strstr(vsp_stream_path(stream), "://") && !vsp_stream_size(stream))
        return std::make_unique<Remote>(vsp_stream_path(stream));
    return std::make_unique<Local>(stream);
}

std::unique_ptr<Input> Input::in_memory(const void *bytes, size_t size)
{
    return std::make_unique<Memory>(bytes, size);
}

void Input::check(uint64_t offset, uint64_t count) const
{
    if (offset > size || count > size - offset) {
        fail(VSP_ERROR_DATA,
             "it is damaged or cut short: it has %" PRIu64 " bytes, and claims %" PRIu64 " from byte %" PRIu64 " on.",
             size, count, offset);
    }
}

void Input::read(std::span<const Extent> extents) const
{
    for (const Extent &one : extents)
        check(one.offset, one.size);
    if (!extents.empty())
        fetch(extents);
}

void check_packed(std::span<const uint8_t> packed, uint64_t size)
{
    uint64_t total = 0;

    while (!packed.empty()) {
        const Block block(packed);
        total += static_cast<uint64_t>(block.size);
        packed = packed.subspan(static_cast<size_t>(block.packed));
    }
    expect(total == size, "compressed data have another size than it claims");
}

void unpack(std::span<const uint8_t> packed, uint8_t *to, uint64_t size)
{
    for (const uint8_t *end = to + size; to < end;) {
        Block block(packed);
        expect(block.unpack(packed.data(), to), "data can't be decompressed");
        to += block.size;
        packed = packed.subspan(static_cast<size_t>(block.packed));
    }
}

} // namespace root
