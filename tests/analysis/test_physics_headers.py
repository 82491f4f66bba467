"""Vectors, matrices, placements and look-up against `vector` and NumPy."""

from pathlib import Path

import numpy as np
import pytest
import vector
from physics_cases import EDGES, SCALE, write_input
from support import CPU, read_h5, run

NONE = 2**32 - 1


@pytest.fixture
def given(in_own_folder):
    tables = write_input()
    run(Path("job.ini"), *CPU)
    return tables


def assert_close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def xyz(vectors):
    return np.stack([vectors.x, vectors.y, vectors.z], axis=1)


def test_vectors_and_placements(given):
    first, second = ({name: values[k::2] for name, values in given["muons"].items()} for k in (0, 1))
    a, other = vector.array(first), vector.array(second)
    pairs, found = read_h5("out.h5", "pairs"), read_h5("out.h5", "kinematics")
    assert_close(pairs["mass"], (a + other).mass)
    assert_close(pairs["delta_r"], a.deltaR(other))

    b = vector.array(dict(zip(("px", "py", "pz", "mass"), second.values())))
    a, b = a.to_xyzt(), b.to_xyzt()
    p, q, moved, seen = a.to_xyz(), b.to_xyz(), a.boost_p4(b), a.boostCM_of_p4(b)
    numbers = [b.pt, b.p, b.eta, b.phi, b.theta, b.rapidity, b.mt, b.et, (a - b).mass, a.dot(b), a.deltaphi(b)]
    assert_close(found["numbers"].T, [*numbers, a.deltaR(b), p.deltaangle(q), moved.t + seen.t])

    def placed(point):
        return point.rotateX(q.x).rotateY(q.y).rotateZ(q.z) + p

    spherical = vector.array({"rho": b.t * np.sin(b.z / 2 + 2), "phi": first["phi"], "theta": b.z / 2 + 2})
    local = (q - p).rotateZ(-q.z).rotateY(-q.y).rotateX(-q.x)
    vectors = [moved, seen, p.cross(q), q.unit(), p.rotate_axis(q, a.t), spherical, placed(q), local, placed(placed(q))]
    assert_close(found["vectors"][:, :27], np.hstack([xyz(one) for one in vectors]), 1e-8)
    assert not found["vectors"][:, 27].any()
    assert_close(found["in_float"].T, [b.pt, b.phi, (b.x - b.y + np.pi) % (2 * np.pi) - np.pi], 2e-5)


def test_matrices_and_a_kalman_update(given):
    found = read_h5("out.h5", "matrices")
    assert found["refused"].all()
    for row, numbers in enumerate(given["numbers"]["value"]):
        a, h, x, m = numbers[:16].reshape(4, 4), numbers[16:24].reshape(2, 4), numbers[24:28], numbers[28:]
        p = a @ a.T
        expected = [np.linalg.cholesky(p), np.linalg.inv(p), np.linalg.inv(a), 3 * a.T @ p]
        assert_close(found["matrices"][row], np.ravel(expected))
        assert_close(found["in_float"][row], np.linalg.inv([[0, m[0]], [2, 1]]).ravel(), 1e-5)

        # In the information form, which shares no step with the gain's.
        covariance = np.linalg.inv(np.linalg.inv(p) + 2 * h.T @ h)
        state = covariance @ (np.linalg.solve(p, x) + 2 * h.T @ m)
        assert_close(found["P"][row], covariance[np.tril_indices(4)])
        assert_close(found["x"][row], covariance @ state)
        assert_close(found["chi2"][row], 2 * np.sum((m - h @ state) ** 2) + (state - x) @ np.linalg.solve(p, state - x))


def interpolate(values, axes, point):
    """One axis at a time. NaN outside."""
    for nodes, at in zip(axes, point):
        values = np.apply_along_axis(lambda line, a=at, n=nodes: np.interp(a, n, line, np.nan, np.nan), 0, values)
    return values


def test_bins_and_maps(given):
    found, (x, y, z) = read_h5("out.h5", "found"), given["points"].values()
    bins = np.digitize(x, EDGES) - 1
    assert np.array_equal(found["bin"], np.where((bins >= 0) & (bins < 3), bins, NONE))
    assert np.array_equal(found["nearest"], np.where(np.isnan(x), NONE, np.clip(bins, 0, 2)))
    assert_close(found["line"], np.interp(x, EDGES, [1, 4, -2, 8]))
    within = [(a <= x) & (x < b) & (c <= y) & (y < d) for a, b, c, d, _ in SCALE]
    assert np.array_equal(found["factor"], np.select(within, [row[4] for row in SCALE], 1)) and np.any(within, 1).all()

    axes = np.linspace(-2, 2, 5), np.linspace(-2, 2, 3), EDGES
    assert_close(found["field"], np.nan_to_num([interpolate(given["map"], axes, point) for point in zip(x, y, z)]))
    assert_close(found["flat"], [interpolate([[1, 4], [-2, 8]], [[-2, 2]] * 2, point) for point in zip(x, y)])
