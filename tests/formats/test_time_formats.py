"""Joining columnar files by time."""

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
from offline import assert_built, in_order
from support import CPU, run

JOB = """
[job]
plugins = common
slice_ns = 7e4
[source clock]
files = clock.parquet
join_time = stamp
[source frames]
files = frames.arrow
join_time = hits.t
late_ns = 9999
[factory built]
type = coincidence
window_ns = 800
[sink output]
tables = built; built_clock; built_hits
file = out.h5
"""


def test_timestamps_have_their_own_unit_and_lists_give_their_rows():
    random = np.random.default_rng(1)
    epoch_us = 1_700_000_000_000_000
    stamps = epoch_us + np.sort(random.integers(0, 5000, 2000))
    frames = [1000 * epoch_us + 10_000 * frame + random.integers(0, 10_000, frame % 5) for frame in range(500)]
    pq.write_table(pa.table({"stamp": pa.array(stamps, pa.timestamp("us"))}), "clock.parquet", row_group_size=300)
    pyarrow.feather.write_feather(pa.table({"hits": [[{"t": int(t)} for t in one] for one in frames]}), "frames.arrow")
    run(JOB, *CPU)
    times = np.concatenate(frames)
    tables = {"clock": in_order(1000 * stamps, stamp=stamps), "hits": in_order(times, t=times)}
    assert assert_built("out.h5", "built", tables, list(tables), least=2, window=800) > 100
