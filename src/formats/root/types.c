#include "formats/root/types.h"

#include <vesper.h>
#include <vesper/columnar.h>

static const vsp_item source_items[] = VSP_ITEMS(
    HELP("a TTree or an RNTuple in a ROOT file"),
    PARAM(vsp_text, tree, "", "its path in the file, perhaps with a cycle; by default Events, or the only one"),
    VSP_COLUMNAR_KEYS);
static const vsp_source_type root_source = {.size = sizeof root_source,
                                            .name = "root",
                                            .items = source_items,
                                            .extensions = ".root;root://;roots://;https://;http://",
                                            .open = root_source_open,
                                            .read = vsp_columnar_read,
                                            .close = vsp_columnar_close,
                                            .divide = vsp_columnar_divide,
                                            .attachment = root_source_attachment};
VSP_REGISTER(VSP_KIND_SOURCE, root_source);

static const vsp_item sink_items[] =
    VSP_ITEMS(HELP("any number of tables as collections in a ROOT file, and histograms as ROOT's own"),
              PARAM(vsp_text, format, "rntuple", "rntuple or ttree"),
              PARAM(vsp_text, tree, "", "its name; by default Events, or Results for those of folds"),
              PARAM(vsp_text, compression, "zstd", "none, lz4, zlib, lzma or zstd, perhaps with a level from 1 to 9"));
static const vsp_sink_type root_sink = {.size = sizeof root_sink,
                                        .name = "root",
                                        .items = sink_items,
                                        .extensions = ".root",
                                        .check = root_sink_check,
                                        .open = root_sink_open,
                                        .write = root_sink_write,
                                        .close = root_sink_close,
                                        .save = root_sink_save,
                                        .resume = root_sink_resume,
                                        .attach = root_sink_attach,
                                        .recognise = root_sink_recognise};
VSP_REGISTER(VSP_KIND_SINK, root_sink);

static const vsp_item payload_items[] = VSP_ITEMS(HELP("a TH1, TH2 or TH3 for each table, with a row for each bin"));
static const vsp_format_type root_payload = {sizeof root_payload, "root", payload_items, ".root", root_payload_load,
                                             root_payload_check};
VSP_REGISTER(VSP_KIND_FORMAT, root_payload);
