/* The ROOT source: it picks a file's TTree or RNTuple, and describes it to vesper/columnar.h. */
#include <glib.h>

#include "formats/root/data_set.h"
#include "formats/root/file.h"
#include "formats/root/types.h"

namespace root
{
namespace
{

struct Source {
    std::unique_ptr<Input> input;
    std::unique_ptr<File> file;
    std::unique_ptr<DataSet> data;
    std::string fingerprint, attachment;
};

bool is_ntuple(const TKey &key)
{
    return std::string_view(key.GetClassName()).ends_with("::RNTuple");
}

bool is_data_set(const TKey &key)
{
    const std::string_view type = key.GetClassName();

    return is_ntuple(key) || type == "TTree" || type == "TNtuple" || type == "TNtupleD";
}

/* NanoAOD has trees of runs and blocks beside its events. */
std::pair<std::string, TKey *> choose(File &file, const std::string &asked)
{
    const std::string path = asked.empty() ? "Events" : asked;
    TKey *key = file.find(path);

    if (key && is_data_set(*key))
        return {path, key};

    const Keys all = file.find_all(is_data_set);
    if (all.empty())
        fail(VSP_ERROR_DATA, "it has no TTree or RNTuple.");
    if (!asked.empty())
        fail(VSP_ERROR_USAGE, "it has no TTree or RNTuple \"%s\", but %s.", asked.c_str(), list_paths(all).c_str());
    if (all.size() > 1)
        fail(VSP_ERROR_USAGE, "it has %s. Name one with the source's key `tree`.", list_paths(all).c_str());
    return *all.begin();
}

void add_field(ArrowSchema *schema, const Field &field, const std::string &name)
{
    ArrowSchema *top = nullptr, *parent = schema;
    const auto add = [&](const std::string &format) {
        parent = vsp_arrow_add_field(parent, top ? "item" : name.c_str(), format.c_str());
        top = top ? top : parent;
    };

    if (field.unusable.empty()) {
        if (field.is_list)
            add("+l");
        for (const uint32_t size : field.shape)
            add("+w:" + std::to_string(size));
        add(vsp_arrow_format(field.type));
    } else {
        add("n");
        vsp_arrow_add_metadata(top, VSP_FIELD_UNUSABLE, field.unusable.c_str());
    }
    if (field.is_hidden)
        vsp_arrow_add_metadata(top, VSP_FIELD_HIDDEN, "");
}

/* A sink has said which column each of its fields is, and of counters that they are none. */
void describe(DataSet &data, const Metadata &metadata, ArrowSchema *schema)
{
    vsp_arrow_schema_init(schema);
    for (Field &field : data.fields) {
        const auto own = metadata.find(KEY_COLUMN_OF + field.name);
        const bool is_known = own != metadata.end();
        field.is_hidden |= is_known && own->second.empty();
        add_field(schema, field, is_known && !own->second.empty() ? own->second : field.name);
    }
    for (const auto &[key, value] : metadata) {
        if (!key.starts_with(KEY_COLUMN_OF))
            vsp_arrow_add_metadata(schema, key.c_str(), value.c_str());
    }
}

void open(Source &self, const char *path, const char *tree, ArrowSchema *schema)
{
    self.file = std::make_unique<File>(*self.input, path);

    const auto [name, key] = choose(*self.file, tree);
    Metadata metadata = self.file->metadata();
    if (metadata[KEY_DATA_SET] != key->GetName() || key->GetMotherDir() != self.file.get())
        metadata.clear();
    self.data = (is_ntuple(*key) ? open_ntuple : open_tree)(*self.file, key, *self.input);
    self.file->check();
    self.fingerprint = std::string(self.file->GetUUID().AsString()) + " " + std::to_string(self.input->size) + " " +
                       self.file->GetModificationDate().AsSQLString();
    describe(*self.data, metadata, schema);
}

bool read_group(void *data, const vsp_group_request *request, ArrowArray *batch, ArrowSchema *, vsp_error **error)
{
    vsp_arrow_array_init(batch, static_cast<int64_t>(request->rows));
    if (attempt(error, [&] { static_cast<Source *>(data)->data->read(*request, batch); }))
        return true;
    batch->release(batch);
    return false;
}

/* What fails here fails again in read_group(), which reports it. */
template <uint64_t (DataSet::*estimate)(const vsp_group_request &) const>
uint64_t ask(void *data, const vsp_group_request *request)
{
    uint64_t answer = request->rows;

    attempt(nullptr, [&] { answer = (*static_cast<Source *>(data)->data.*estimate)(*request); });
    return answer;
}

void close(void *data)
{
    attempt_with_objects(nullptr, [&] { delete static_cast<Source *>(data); });
}

} // namespace
} // namespace root

using namespace root;

void *root_source_open(vsp_source *source, vsp_stream *stream, vsp_error **error)
{
    const char *path = vsp_stream_path(stream), *tree = vsp_param_text(vsp_source_params(source), "tree");
    auto *self = new Source;
    vsp_columnar_file file = {sizeof file};

    if (!attempt(error, [&] { self->input = Input::open(stream); }) ||
        !attempt_with_objects(error, [&] { root::open(*self, path, tree, &file.schema); })) {
        if (file.schema.release)
            file.schema.release(&file.schema);
        root::close(self);
        vsp_error_prefix(error, "%s: ", path);
        return nullptr;
    }
    file.group_rows = self->data->group_rows.data();
    file.groups = self->data->group_rows.size();
    file.read = read_group;
    file.measure = ask<&DataSet::measure>;
    file.slice = ask<&DataSet::slice>;
    file.close = root::close;
    file.data = self;
    file.fingerprint = self->input->is_remote ? self->fingerprint.c_str() : nullptr;
    return vsp_columnar_open(source, &file, error);
}

const void *root_source_attachment(void *state, size_t *size)
{
    Source &self = *static_cast<Source *>(vsp_columnar_data(state));

    attempt_with_objects(nullptr, [&] { self.attachment = self.file->own_text(OWN_SHARD).value_or(""); });
    return self.attachment.size() > 1 ? g_base64_decode_inplace(self.attachment.data(), size) : nullptr;
}
