/* A TTree or an RNTuple as the source sees it: fields that have one leaf each, and groups of entries. */
#ifndef FORMATS_ROOT_DATA_SET_H
#define FORMATS_ROOT_DATA_SET_H

#include <vector>

#include <vesper/columnar.h>

#include "formats/root/input.h"

class TKey;

namespace root
{

class File;

struct Field {
    std::string name; /* a member follows its class or collection after a dot */
    vsp_type type = VSP_UINT8;
    bool is_list = false;
    std::vector<uint32_t> shape; /* of an array, which is inside the list */
    std::string unusable;        /* as VSP_FIELD_UNUSABLE */
    bool is_hidden = false;

    /* How many values an entry has, or an item of the list. */
    uint64_t length() const
    {
        uint64_t product = 1;

        for (const uint32_t size : shape)
            product = std::min<uint64_t>(product * size, UINT32_MAX);
        return product;
    }
};

/* Its functions are those of vsp_columnar_file, for attempt(), and are thread-safe. */
class DataSet
{
  public:
    virtual ~DataSet() = default;
    /* Adds a child to the batch for each of the request's fields. */
    virtual void read(const vsp_group_request &request, ArrowArray *batch) const = 0;
    virtual uint64_t measure(const vsp_group_request &request) const = 0;
    virtual uint64_t slice(const vsp_group_request &request) const
    {
        return request.rows;
    }

    std::vector<Field> fields;
    std::vector<uint64_t> group_rows;
};

/* For attempt_with_objects(). The file and its input must outlive the result. */
std::unique_ptr<DataSet> open_tree(File &file, TKey *key, const Input &input);
std::unique_ptr<DataSet> open_ntuple(File &file, TKey *key, const Input &input);

inline std::span<const int> chosen_fields(const vsp_group_request &request)
{
    return {request.leaves, request.leaf_count};
}

/* Runs `work`, and puts the field's name in front of its failure. */
template <typename Work> void for_field(const Field &field, const Work &work)
{
    try {
        work();
    } catch (Failure &failure) {
        failure.message = "the field \"" + field.name + "\": " + failure.message;
        throw;
    }
}

template <typename T> T *add_buffer(ArrowArray *array, uint64_t count)
{
    vsp_error *error = nullptr;
    void *memory = vsp_arrow_allocate_buffer(array, count * sizeof(T), &error);

    if (!memory)
        fail(error);
    return static_cast<T *>(memory);
}

/* Arrow's offsets have 31 bits. */
inline void check_count(uint64_t count)
{
    if (count > INT32_MAX)
        fail(VSP_ERROR_DATA, "it claims more values in one cluster than a table can have.");
}

/* Adds that many of a field's items to the batch or to the field's list. Returns their leaf, which has no buffers. */
inline ArrowArray *add_items(ArrowArray *parent, const Field &field, uint64_t count)
{
    check_count(count);
    check_count(count * field.length());
    parent = vsp_arrow_add_child(parent, static_cast<int64_t>(count));
    for (const uint32_t size : field.shape)
        parent = vsp_arrow_add_child(parent, static_cast<int64_t>(count *= size));
    return parent;
}

/* Recycled memory for a while, which unlike new memory costs no page faults. */
class Scratch
{
  public:
    Scratch()
    {
        vsp_arrow_array_init(&owner, 0);
    }
    Scratch(const Scratch &) = delete;
    Scratch &operator=(const Scratch &) = delete;
    ~Scratch()
    {
        owner.release(&owner);
    }

    template <typename T = uint8_t> std::span<T> take(uint64_t count)
    {
        return {add_buffer<T>(vsp_arrow_add_child(&owner, 0), count), count};
    }

    ArrowArray owner;
};

} // namespace root

#endif
