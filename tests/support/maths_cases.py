"""Arguments for the maths functions from all over their range, and running tests/plugins/maths.c on them."""

import itertools

import numpy as np
from support import read_h5, run, write_h5

TYPES = {"double": np.float64, "float": np.float32}
JOB = """[job]
plugins = {plugin}
[source]
files = in.h5
[factory f]
type = maths_in_{type}
in.in = arguments
[sink output]
tables = out
file = out.h5
"""


def special_values(kind):
    limits = np.finfo(kind)
    sizes = [0, 0.5, 1, 2, 3, limits.smallest_subnormal, limits.tiny, limits.max, np.inf, np.nan]
    return np.array([*sizes, *(-size for size in sizes)], kind)


def arguments(kind, count):
    """Every pair of special values, then the hardest angles, and that many numbers of each sort."""
    random, limits = np.random.default_rng(18), np.finfo(kind)
    reach = -np.log(float(limits.smallest_subnormal))

    def signed(sizes):
        return sizes * random.choice([-1, 1], count)

    def mixture():
        sorts = [
            signed(np.exp2(random.uniform(limits.minexp - limits.nmant, limits.maxexp - 1e-4, count))),
            *(random.uniform(-size, size, count) for size in (1, 4, 30, 1.02 * reach)),
            signed(np.exp2(random.uniform(-60, 30, count))),
            1 + signed(np.exp2(random.uniform(-limits.nmant - 1, 0, count))),
            signed(np.floor(np.exp2(random.uniform(0, 30, count)))) * (np.pi / 2),
            signed(np.log(float(limits.max)) + random.uniform(-4, 1, count)),
            -reach + random.uniform(-1, 40, count),
            random.integers(-12, 13, count),
        ]
        return random.permutation(np.concatenate(sorts).astype(kind))

    special = np.array(list(itertools.product(special_values(kind), repeat=2))).T
    # The double and the float that lie nearest to a multiple of pi / 2.
    hardest = [6381956970095103 * 2.0**797 if kind is np.float64 else 16367173 * 2.0**72, 1e22, np.pi, np.pi / 2]
    # Powers whose results fill the whole range.
    bases = np.exp2(signed(np.exp2(random.uniform(-12, 4, count)))).astype(kind)
    exponents = random.uniform(-reach, reach, count) / np.log(bases)
    x = np.concatenate([special[0], hardest, bases, mixture()]).astype(kind)
    return x, np.concatenate([special[1], hardest, exponents, mixture()]).astype(kind)


def results(type_name, x, y, *options, plugin="maths", **keys):
    """Each function's results, and the summary."""
    write_h5("in.h5", {"arguments": ([len(x)], {"x": x, "y": y})})
    summary = run(JOB.format(plugin=plugin, type=type_name), *options, **keys)
    return {name: values for name, values in read_h5("out.h5", "out").items() if name != "offsets"}, summary
