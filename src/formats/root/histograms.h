/* Vesper's histograms as ROOT's objects. */
#ifndef FORMATS_ROOT_HISTOGRAMS_H
#define FORMATS_ROOT_HISTOGRAMS_H

#include <vesper/table.h>

class TDirectory;

namespace root
{

/* For attempt_with_objects(): writes one event of a table that vsp_histogram_kind_of() knows, as an object for each of
 * its variations and weights. */
void write_histograms(TDirectory &folder, const vsp_table *table, uint32_t event);

} // namespace root

#endif
