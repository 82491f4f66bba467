/* The headers for physics, and the examples of docs/physics.md. */
#include <vesper.h>
#include <vesper/lookup.h>
#include <vesper/matrix.h>
#include <vesper/placement.h>
#include <vesper/vectors.h>

VSP_TABLE(muon, (double, pt), (double, eta), (double, phi), (double, mass));
VSP_TABLE(pair, (double, mass), (double, delta_r));

VSP_STEP(first_pair, IN(muon, muons), OUT_EVENT(pair, pairs))
{
    VSP_FOR_EVENTS(event) {
        uint32_t i = vsp_first(muons, event), k = i + 1;
        vsp_vec4 a = vsp_vec4_pt_eta_phi_mass(muons.pt[i], muons.eta[i], muons.phi[i], muons.mass[i]);
        vsp_vec4 b = vsp_vec4_pt_eta_phi_mass(muons.pt[k], muons.eta[k], muons.phi[k], muons.mass[k]);
        pairs.mass[event] = vsp_vec4_mass(vsp_vec4_add(a, b));
        pairs.delta_r[event] = vsp_delta_r(muons.eta[i], muons.phi[i], muons.eta[k], muons.phi[k]);
    }
}

VSP_TABLE(kinematic, (double, numbers, 14), (double, vectors, 28), (float, in_float, 3));

VSP_FUNCTION void put(double *to, vsp_vec3 v)
{
    to[0] = v.x;
    to[1] = v.y;
    to[2] = v.z;
}

VSP_STEP(of_vectors, IN(muon, muons), OUT_EVENT(kinematic, kinematics))
{
    VSP_FOR_EVENTS(event) {
        const uint32_t i = vsp_first(muons, event), k = i + 1;
        const vsp_vec4 a = vsp_vec4_pt_eta_phi_mass(muons.pt[i], muons.eta[i], muons.phi[i], muons.mass[i]);
        const vsp_vec4 b = vsp_vec4_xyz_mass(muons.pt[k], muons.eta[k], muons.phi[k], muons.mass[k]);
        const vsp_vec4 moved = vsp_vec4_boost(a, vsp_vec4_velocity(b)), seen = vsp_vec4_in_frame_of(a, b);
        const vsp_vec3 p = vsp_vec4_spatial(a), q = vsp_vec4_spatial(b);
        const vsp_placement module = vsp_placement_of_angles(p, q.x, q.y, q.z);
        const double numbers[14] = {vsp_vec4_pt(b),
                                    vsp_vec4_p(b),
                                    vsp_vec4_eta(b),
                                    vsp_vec4_phi(b),
                                    vsp_vec4_theta(b),
                                    vsp_vec4_rapidity(b),
                                    vsp_vec4_mt(b),
                                    vsp_vec4_et(b),
                                    vsp_vec4_mass(vsp_vec4_sub(a, b)),
                                    vsp_vec4_dot(a, b),
                                    vsp_vec4_delta_phi(a, b),
                                    vsp_vec4_delta_r(a, b),
                                    vsp_vec3_angle(p, q),
                                    moved.t + seen.t};
        const vsp_vec3 vectors[9] = {vsp_vec4_spatial(moved),
                                     vsp_vec4_spatial(seen),
                                     vsp_vec3_cross(p, q),
                                     vsp_vec3_unit(q),
                                     vsp_vec3_rotate(p, q, a.t),
                                     vsp_vec3_spherical(b.t, muons.phi[k] / 2 + 2, muons.phi[i]),
                                     vsp_placement_global_point(module, q),
                                     vsp_placement_local_point(module, q),
                                     vsp_placement_global_point(vsp_placement_within(module, module), q)};
        for (uint32_t n = 0; n < 14; n++)
            kinematics.numbers[event][n] = numbers[n];
        for (size_t n = 0; n < 9; n++)
            put(&kinematics.vectors[event][3 * n], vectors[n]);
        kinematics.vectors[event][27] = vsp_vec3_eta(vsp_vec3_unit(vsp_vec3_scale(p, 0)));

        const vsp_vec4f single = vsp_vec4f_of((float)b.x, (float)b.y, (float)b.z, (float)b.t);
        kinematics.in_float[event][0] = vsp_vec4f_pt(single);
        kinematics.in_float[event][1] = vsp_vec4f_phi(single);
        kinematics.in_float[event][2] = vsp_delta_phif(single.x, single.y);
    }
}

VSP_TABLE(random_numbers, (double, value, 30));
VSP_TABLE(algebra, (double, x, 4), (double, P, 10), (double, chi2), (double, matrices, 64), (float, in_float, 4),
          (uint8_t, refused));

VSP_STEP(of_matrices, IN(random_numbers, numbers), OUT_LIKE(algebra, matrices, numbers))
{
    VSP_FOR_ROWS(i, numbers) {
        const double *given = numbers.value[i];
        double A[4][4], H[2][4], m[2] = {given[28], given[29]}, V[2][2], x[4], P[4][4], chi2, results[4][4][4];
        for (uint32_t n = 0; n < 16; n++) {
            A[n / 4][n % 4] = given[n];
            H[n / 4 % 2][n % 4] = given[16 + n % 8];
            x[n % 4] = given[24 + n % 4];
        }
        vsp_matrix_mul_transposed(P, A, A);
        vsp_matrix_diagonal(V, 0.5);
        vsp_matrix_cholesky(results[0], P);
        vsp_matrix_invert_positive(results[1], P);
        vsp_matrix_invert(results[2], A);
        vsp_matrix_transpose(results[3], A);
        vsp_matrix_mul(results[3], results[3], P);
        vsp_matrix_scale(results[3], results[3], 3);
        for (uint32_t n = 0; n < 64; n++)
            matrices.matrices[i][n] = results[n / 16][n / 4 % 4][n % 4];

        /* The state x[4] with its covariance P[4][4] takes in a measurement m[2] of H x, with covariance V[2][2]. */
        double r[2], S[2][2], PHt[4][2], K[4][2], loss[4][4];
        vsp_matrix_sub_applied(r, m, H, x);
        vsp_matrix_similarity(S, H, P);
        vsp_matrix_add(S, S, V);
        vsp_matrix_invert_positive(S, S);
        vsp_matrix_mul_transposed(PHt, P, H);
        vsp_matrix_mul(K, PHt, S);
        vsp_matrix_add_applied(x, x, K, r);
        vsp_matrix_similarity(loss, PHt, S);
        vsp_matrix_sub(P, P, loss);

        vsp_matrix_quadratic(chi2, S, r);
        matrices.chi2[i] = chi2;
        vsp_matrix_pack(matrices.P[i], P);
        vsp_matrix_unpack(A, matrices.P[i]);
        vsp_matrix_apply(matrices.x[i], A, x);

        float small[2][2] = {{0, (float)m[0]}, {2, 1}}, singular[2][2] = {{1, 2}, {2, 4}}, none[2][2];
        vsp_matrix_invert(small, small);
        for (uint32_t n = 0; n < 4; n++)
            matrices.in_float[i][n] = small[n / 2][n % 2];
        vsp_matrix_copy(none, singular);
        vsp_matrix_invert(none, none);
        vsp_matrix_cholesky(singular, singular);
        matrices.refused[i] = isnan(none[0][0]) && isnan(singular[0][0]);
    }
}

VSP_TABLE(point, (double, x), (double, y), (double, z));
VSP_TABLE(binned, (double, eta_low), (double, eta_high), (double, pt_low), (double, pt_high), (double, factor));
VSP_TABLE(field_node, (float, bx), (float, by), (float, bz));
VSP_TABLE(found, (uint32_t, bin), (uint32_t, nearest), (double, line), (double, factor), (double, field, 3),
          (double, flat));

VSP_CONSTANT double heights[4] = {1, 4, -2, 8};

VSP_STEP(of_maps, IN(point, points), CONDITION(binned, scale), CONDITION(field_node, map),
         OUT_LIKE(found, found, points), PARAM_LIST(double, edges, "-1; 0; 0.5; 2"))
{
    VSP_FOR_ROWS(i, points) {
        const double x = points.x[i], y = points.y[i], z = points.z[i], eta = x, pt = y;
        found.bin[i] = vsp_find_bin(edges.at, edges.count, x);
        found.nearest[i] = vsp_nearest_bin(edges.at, edges.count, x);
        found.line[i] = vsp_interpolate(edges.at, heights, edges.count, x);

        vsp_range rows = vsp_find_rows(scale.eta_low, scale.eta_high, vsp_between(0, scale.rows), eta);
        rows = vsp_find_rows(scale.pt_low, scale.pt_high, rows, pt);
        double factor = rows.count ? scale.factor[rows.first] : 1;

        vsp_map_cell cell = vsp_cell_3d(vsp_even_axis(-2, 2, 5, x), vsp_even_axis(-2, 2, 3, y),
                                        vsp_uneven_axis(edges.at, edges.count, z));
        vsp_vec3 field = cell.is_inside ? vsp_map_field(map.bx, map.by, map.bz, cell) : vsp_vec3_of(0, 0, 0);

        found.factor[i] = factor;
        put(found.field[i], field);
        cell = vsp_cell_2d(vsp_even_axis(-2, 2, 2, x), vsp_even_axis(-2, 2, 2, y));
        found.flat[i] = vsp_map_value(heights, cell);
    }
}

VSP_FACTORY(physics, STEP(first_pair), STEP(of_vectors), STEP(of_matrices), STEP(of_maps));

VSP_TABLE(single_pair, (float, x), (float, y));
VSP_TABLE(single_result, (float, value));

/* It needs no double, though its file and the headers have plenty. */
VSP_KERNEL(physics_in_float, IN(single_pair, in), OUT_LIKE(single_result, out, in))
{
    VSP_FOR_ROWS(i, in) {
        const vsp_vec4f v = vsp_vec4f_pt_eta_phi_mass(in.x[i], in.y[i], 1, 2);
        const vsp_placementf module = vsp_placementf_of_angles(vsp_vec4f_spatial(v), 1, 2, 3);
        float m[2][2] = {{v.t, 1}, {1, v.t}};
        vsp_matrix_invert_positive(m, m);
        out.value[i] = m[0][1] + vsp_vec3f_eta(vsp_placementf_global_point(module, module.u));
    }
}
