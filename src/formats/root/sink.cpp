/* The ROOT sink: an entry for each event, in which a table is a counter `nMuon` and a list `Muon_pt` for each column.
 * The metadata says which column each field is, so that a source gives the same tables whatever their names. */
#include <algorithm>
#include <set>

#include <glib.h>
#include <vesper/histogram.h>

#include "formats/root/file.h"
#include "formats/root/histograms.h"
#include "formats/root/types.h"
#include "formats/root/writer.h"

namespace root
{
namespace
{

constexpr uint64_t TOKEN_FORMAT = 1;

struct Settings {
    bool is_tree;
    int compression; /* as ROOT counts it */
    std::string name;
};

/* ROOT's own levels for each are the defaults. */
int compression_of(const vsp_params *params)
{
    static const std::map<std::string, int> settings = {{"none", 0},   {"zlib", 101}, {"gzip", 101},
                                                        {"lzma", 207}, {"lz4", 404},  {"zstd", 505}};
    g_autofree char *text = g_ascii_strdown(vsp_param_text(params, "compression"), -1);
    g_auto(GStrv) words = g_regex_split_simple("\\s*[\\s:]\\s*", text, G_REGEX_DEFAULT, G_REGEX_MATCH_DEFAULT);
    const auto found = settings.find(words[0] ? words[0] : "");
    gint64 level = 0;
    vsp_error *error = nullptr;

    if (found == settings.end())
        vsp_param_refuse(params, "compression", &error, "it must be none, lz4, zlib, lzma or zstd, as in `zstd 5`.");
    else if (words[1] && !found->second)
        vsp_param_refuse(params, "compression", &error, "none has no levels.");
    else if (words[1] && (words[2] || !g_ascii_string_to_signed(words[1], 10, 1, 9, &level, nullptr)))
        vsp_param_refuse(params, "compression", &error, "ROOT's levels are 1 to 9.");
    if (error)
        fail(error);
    return level ? found->second / 100 * 100 + static_cast<int>(level) : found->second;
}

/* What both a branch and an RNTuple's field may be called, and what RDataFrame takes in an expression. */
std::string plain_name(std::string name)
{
    return g_strcanon(name.data(), G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS, '_');
}

Settings settings_of(const vsp_sink *sink)
{
    const vsp_params *params = vsp_sink_params(sink);
    const char *format = vsp_param_text(params, "format"), *tree = vsp_param_text(params, "tree");
    const char *usual = vsp_sink_level(sink) == VSP_LEVEL_EVENT ? "Events" : "Results";
    Settings made = {!g_ascii_strcasecmp(format, "ttree"), compression_of(params), *tree ? tree : usual};
    vsp_error *error = nullptr;

    if (!made.is_tree && g_ascii_strcasecmp(format, "rntuple"))
        vsp_param_refuse(params, "format", &error, "it must be rntuple or ttree.");
    if (plain_name(made.name) != made.name || made.name == OWN_FOLDER)
        vsp_param_refuse(params, "tree", &error, "it must be letters, digits and underscores, and not \"vesper\".");
    for (size_t i = 0; const vsp_schema *table = vsp_sink_schema(sink, i); i++) {
        if (vsp_sink_level(sink) == VSP_LEVEL_JOB && vsp_histogram_kind_of(table) && table->name == made.name)
            vsp_param_refuse(params, "tree", &error, "a histogram is named \"%s\" too. Choose another.", table->name);
    }
    if (error)
        fail(error);
    return made;
}

template <typename Node> std::span<Node *const> children_of(const Node &parent)
{
    return {parent.children, static_cast<size_t>(parent.n_children)};
}

/* The fields of a file, from the schema of the sink's batches. */
class Layout
{
  public:
    Layout(const vsp_sink *sink, const Settings &settings)
    {
        ArrowSchema schema;
        vsp_error *error = nullptr;
        char *key, *value;

        if (!vsp_sink_arrow_schema(sink, VSP_ARROW_EVENTS, 0, &schema, &error))
            fail(error);
        for (size_t i = 0; vsp_arrow_get_metadata(&schema, i, &key, &value); i++) {
            metadata[key] = value;
            vsp_free(key);
            vsp_free(value);
        }
        metadata[KEY_DATA_SET] = settings.name;
        for (const ArrowSchema *top : children_of(schema))
            add_top(*top, !vsp_sink_is_single(sink, top->name));
        schema.release(&schema);
        for (const Field &field : fields) {
            if (settings.is_tree && field.type == VSP_TEXT && !field.shape.empty())
                fail(VSP_ERROR_USAGE, "a TTree can't have %s, which is an array of text.", field.name.c_str());
        }
    }

    /* In the order of the fields. A counter's values are in `scratch`. */
    std::vector<Values> values_of(const ArrowArray &batch, Scratch &scratch) const
    {
        std::vector<Values> found;
        const auto add = [&](const ArrowArray *leaf, const uint32_t *offsets) {
            while (leaf->n_children)
                leaf = leaf->children[0];
            const bool is_text = fields[found.size()].type == VSP_TEXT;
            found.push_back({offsets, static_cast<const uint32_t *>(is_text ? leaf->buffers[1] : nullptr),
                             static_cast<const uint8_t *>(leaf->buffers[1 + is_text])});
        };

        for (const ArrowArray *top : children_of(batch)) {
            if (!top->n_children) {
                add(top, nullptr);
                continue;
            }

            const auto *offsets = static_cast<const uint32_t *>(top->buffers[1]);
            const std::span<uint32_t> lengths = scratch.take<uint32_t>(static_cast<uint64_t>(batch.length));
            const Field &first = fields[found.size()];
            std::transform(offsets + 1, offsets + batch.length + 1, offsets, lengths.begin(), std::minus());
            if (first.is_hidden)
                found.push_back({nullptr, nullptr, reinterpret_cast<const uint8_t *>(lengths.data())});
            else if (std::ranges::count(lengths, 1U) != batch.length)
                fail(VSP_ERROR_DATA, "%s is a list in this file of the input, and wasn't in the first.",
                     first.name.c_str());
            for (const ArrowArray *member : children_of(*top->children[0]))
                add(member, first.is_hidden ? offsets : nullptr);
        }
        return found;
    }

    std::vector<WrittenField> fields;
    Metadata metadata;

  private:
    WrittenField &add(const std::string &wish, const std::string &column)
    {
        WrittenField &field = fields.emplace_back();

        field.name = plain_name(wish);
        while (!names.insert(field.name).second)
            field.name += "_";
        if (field.name != column)
            metadata[KEY_COLUMN_OF + field.name] = column;
        return field;
    }

    static void set_type(Field &field, const ArrowSchema *leaf)
    {
        for (; leaf->n_children; leaf = leaf->children[0])
            field.shape.push_back(static_cast<uint32_t>(std::stoul(leaf->format + strlen("+w:"))));
        field.type = VSP_INT8;
        while (strcmp(vsp_arrow_format(field.type), leaf->format) != 0)
            field.type = static_cast<vsp_type>(field.type + 1);
    }

    /* A number of the event, or a table as a list of structs. */
    void add_top(const ArrowSchema &top, bool is_list)
    {
        const std::string table = top.name;
        const size_t counter = fields.size();

        if (!top.n_children)
            return set_type(add(table, table), &top);
        if (is_list) {
            WrittenField &lengths = add("n" + table, "");
            lengths.type = VSP_INT32;
            lengths.is_hidden = true;
        }
        for (const ArrowSchema *column : children_of(*top.children[0])) {
            const bool is_loose = top.children[0]->n_children == 1 && !strcmp(column->name, "value");
            WrittenField &field = add(is_loose ? table : table + "_" + column->name, table + "." + column->name);
            field.is_list = is_list;
            field.counter = counter;
            set_type(field, column);
        }
    }

    std::set<std::string> names;
};

class Sink
{
  public:
    Sink(vsp_sink *of, bool resumes, std::span<const uint64_t> saved)
        : sink(of), settings(settings_of(sink)), layout(sink, settings),
          file(vsp_sink_output(sink), resumes, settings.compression)
    {
        file.check();
        if (!resumes) {
            file.set_metadata(layout.metadata);
            file.set_own_text("version", vsp_version());
            file.set_own_text("configuration", vsp_sink_configuration(sink));
        }
        writer =
            (settings.is_tree ? start_tree : start_ntuple)({sink, file, settings.name, layout.fields, resumes, saved});
        file.check();
    }

    void write(const vsp_table *events, const vsp_table *const *tables)
    {
        ArrowArray batch;
        vsp_error *error = nullptr;
        Scratch scratch;

        if (!vsp_sink_arrow_batch(sink, VSP_ARROW_EVENTS, 0, events, tables, &batch, &error))
            fail(error);
        const std::unique_ptr<ArrowArray, void (*)(ArrowArray *)> owned(&batch, batch.release);
        writer->write(layout.values_of(batch, scratch), vsp_table_rows(events));
    }

    /* Those of a run are in the folder run_N, and those of a block in its folder block_N. */
    void write_objects(const vsp_table *events, const vsp_table *const *tables)
    {
        const auto *runs = static_cast<const uint32_t *>(vsp_table_column(events, 0));
        const auto *blocks = static_cast<const uint32_t *>(vsp_table_column(events, 1));

        for (size_t i = 0; const vsp_schema *schema = vsp_sink_schema(sink, i); i++) {
            for (uint32_t e = 0; vsp_histogram_kind_of(schema) && e < vsp_table_rows(events); e++) {
                TDirectory *folder = &file;
                if (vsp_table_offsets(tables[i])[e] == vsp_table_offsets(tables[i])[e + 1])
                    continue;
                if (vsp_sink_level(sink) != VSP_LEVEL_JOB)
                    folder = folder->mkdir(("run_" + std::to_string(runs[e])).c_str(), "", true);
                if (vsp_sink_level(sink) == VSP_LEVEL_BLOCK)
                    folder = folder->mkdir(("block_" + std::to_string(blocks[e])).c_str(), "", true);
                write_histograms(*folder, tables[i], e);
            }
        }
        file.check();
    }

    void save()
    {
        token = {TOKEN_FORMAT};
        writer->save(token);
        file.Write(nullptr, TObject::kOverwrite);
        file.check();
    }

    void finish()
    {
        writer->finish();
        writer.reset();
        file.set_own_text("provenance", vsp_sink_provenance(sink));
        file.Close();
        file.check();
    }

    vsp_sink *sink;
    const Settings settings;
    const Layout layout;
    File file;
    std::unique_ptr<Writer> writer;
    Token token;
};

void *start(vsp_sink *sink, bool resumes, std::span<const uint64_t> token, vsp_error **error)
{
    Sink *self = nullptr;

    if (!attempt_with_objects(error, [&] { self = new Sink(sink, resumes, token); }) && self) {
        root_sink_close(self, false, nullptr);
        return nullptr;
    }
    return self;
}

} // namespace
} // namespace root

using namespace root;

bool root_sink_check(vsp_sink *sink, vsp_error **error)
{
    return attempt(error, [&] { const Layout checked(sink, settings_of(sink)); });
}

void *root_sink_open(vsp_sink *sink, const char *path, vsp_error **error)
{
    if (vsp_sink_output(sink) || g_str_equal(path, "/dev/null"))
        return start(sink, false, {}, error);
    vsp_error_set(error, VSP_ERROR_USAGE, "ROOT can only be written to a file, not to a pipe.");
    return nullptr;
}

void *root_sink_resume(vsp_sink *sink, const char *, const void *token, size_t size, vsp_error **error)
{
    Token words(size / sizeof(uint64_t));

    if (!words.empty())
        memcpy(words.data(), token, words.size() * sizeof(uint64_t));
    if (!words.empty() && words[0] == TOKEN_FORMAT)
        return start(sink, true, std::span(words).subspan(1), error);
    vsp_error_set(error, VSP_ERROR_USAGE, "its part of the checkpoint is damaged, or from another version.");
    return nullptr;
}

bool root_sink_write(void *state, const vsp_table *events, const vsp_table *const *tables, vsp_error **error)
{
    Sink &self = *static_cast<Sink *>(state);

    return attempt(error, [&] { self.write(events, tables); }) &&
           (vsp_sink_level(self.sink) == VSP_LEVEL_EVENT ||
            attempt_with_objects(error, [&] { self.write_objects(events, tables); }));
}

bool root_sink_save(void *state, const void **token, size_t *size, vsp_error **error)
{
    Sink &self = *static_cast<Sink *>(state);
    const bool is_saved = attempt_with_objects(error, [&] { self.save(); });

    *token = self.token.data();
    *size = self.token.size() * sizeof(uint64_t);
    return is_saved;
}

bool root_sink_attach(void *state, const void *bytes, size_t size, vsp_error **error)
{
    g_autofree char *text = g_base64_encode(static_cast<const guchar *>(bytes), size);

    return attempt_with_objects(error, [&] { static_cast<Sink *>(state)->file.set_own_text(OWN_SHARD, text); });
}

bool root_sink_close(void *state, bool complete, vsp_error **error)
{
    auto *self = static_cast<Sink *>(state);
    const bool is_closed = !complete || attempt_with_objects(error, [&] { self->finish(); });

    attempt_with_objects(nullptr, [&] { delete self; });
    return is_closed;
}

vsp_likeness root_sink_recognise(vsp_sink *, const char *path)
{
    g_autoptr(GMappedFile) mapped = g_mapped_file_new(path, false, nullptr);
    bool is_own = false;

    if (!mapped)
        return VSP_FILE_FOREIGN;
    attempt_with_objects(nullptr, [&] {
        const auto input = Input::in_memory(g_mapped_file_get_contents(mapped), g_mapped_file_get_length(mapped));
        is_own = File(*input, path).own_text(OWN_FORMAT).has_value();
    });
    return is_own ? VSP_FILE_OWN : VSP_FILE_FOREIGN;
}
