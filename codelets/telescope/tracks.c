/* Straight tracks with a cluster on every plane. A thread follows each cluster of the first. */
#include "kalman.h"

/* At the last plane. `covariance` is the lower triangle, row by row. */
VSP_TABLE(tel_track, (double, x), (double, y), (double, x_slope), (double, y_slope), (double, covariance, 10),
          (double, chi2), (uint8_t, ndf), (RANGE(residuals), residuals));
VSP_TABLE(tel_residual, (REF(tracks), track), (REF(clusters), cluster), (uint8_t, plane), (double, u), (double, v),
          (double, u_error), (double, v_error));

VSP_STEP(check, TELESCOPE)
{
    VSP_FOR_EVENTS(event) {
        if (event > 0)
            continue;
        if (geometry.rows < 2 || geometry.rows > TEL_PLANES || alignment.rows != geometry.rows) {
            vsp_fail(event, "the geometry and the alignment each need a row for every plane, of 2 to 8.");
            continue;
        }
        if (beam.rows != 1 || !(beam.momentum[0] > 0 && beam.x_divergence[0] > 0 && beam.y_divergence[0] > 0))
            vsp_fail(event, "the beam needs one row, whose momentum and divergences are above 0.");
        for (uint32_t plane = 0; plane < geometry.rows; plane++) {
            if (!(geometry.column_pitch[plane] > 0 && geometry.row_pitch[plane] > 0 && geometry.material[plane] >= 0) ||
                (plane > 0 && !(geometry.z[plane] > geometry.z[plane - 1])))
                vsp_fail(event, "in the geometry, z must ascend, pitches be above 0 and material at least 0.");
            if (alignment.plane[plane] != plane || !(squared(alignment.angle[plane]) < 40))
                vsp_fail(event, "the alignment must list the planes in order from 0, with angles in rad.");
        }
    }
}

/* Takes the cluster of that plane that adds least to chi2, and returns its row, or VSP_NONE if none stays in `limit`.
 */
VSP_FUNCTION uint32_t take_nearest(estimate *track, const sensor *on, uint32_t plane, VSP_IN(tel_cluster) clusters,
                                   vsp_range among, double limit)
{
    estimate before = *track;
    uint32_t nearest = VSP_NONE;

    VSP_FOR_RANGE(i, among) {
        if (clusters.plane[i] != plane)
            continue;
        estimate trial = before;
        for (uint32_t axis = 0; axis < 2 && trial.chi2 < limit; axis++)
            update(&trial, measure(on, clusters, i, axis), plane == 0);
        if (trial.chi2 < limit) {
            *track = trial;
            limit = trial.chi2;
            nearest = i;
        }
    }
    return nearest;
}

VSP_STEP(follow, IN(tel_cluster, clusters), TELESCOPE, SCRATCH_EMIT(tel_candidate, candidates, clusters),
         PARAM(double, max_chi2, 5, "the limit of chi2 for each degree of freedom"))
{
    VSP_FOR_ROWS(seed, clusters) {
        uint32_t event = vsp_event_of(clusters, seed), taken[TEL_PLANES], plane = 0;
        if (clusters.plane[seed] >= geometry.rows)
            vsp_fail(event, "there are more planes than the geometry has rows.");
        if (clusters.plane[seed] != 0)
            continue;

        estimate track = from_beam(beam);
        for (; plane < geometry.rows; plane++) {
            sensor on = sensor_of(geometry, alignment, plane);
            vsp_range among = plane ? vsp_rows_of(clusters, event) : vsp_between(seed, seed + 1);
            if (plane > 0)
                predict(&track, geometry, beam, plane);
            taken[plane] = take_nearest(&track, &on, plane, clusters, among, max_chi2 * (2 * geometry.rows - 2));
            if (taken[plane] == VSP_NONE)
                break;
        }
        if (plane < geometry.rows)
            continue;
        VSP_EMIT(row, candidates);
        candidates.chi2[row] = track.chi2;
        for (uint32_t k = 0; k < TEL_PLANES; k++)
            candidates.clusters[row][k] = k < plane ? vsp_reference(clusters, event, taken[k]) : VSP_NONE;
    }
}

/* A candidate gives way to a better one that shares a cluster with it. */
VSP_STEP(choose, IN(tel_candidate, candidates), SCRATCH_EMIT(tel_candidate, chosen, candidates))
{
    VSP_FOR_ROWS(i, candidates) {
        bool beaten = false;
        VSP_FOR_RANGE(rival, vsp_rows_of(candidates, vsp_event_of(candidates, i))) {
            bool better =
                rival < i ? candidates.chi2[rival] <= candidates.chi2[i] : candidates.chi2[rival] < candidates.chi2[i];
            for (uint32_t k = 0; better && k < TEL_PLANES && candidates.clusters[i][k] != VSP_NONE; k++)
                beaten = beaten || candidates.clusters[rival][k] == candidates.clusters[i][k];
        }
        if (beaten)
            continue;
        VSP_EMIT(row, chosen);
        chosen.chi2[row] = candidates.chi2[i];
        for (uint32_t k = 0; k < TEL_PLANES; k++)
            chosen.clusters[row][k] = candidates.clusters[i][k];
    }
}

/* A plane's unbiased residual is the shift of its cluster that would lower chi2 most, with its sign turned. */
VSP_STEP(fit, IN(tel_cluster, clusters), TELESCOPE, IN(tel_candidate, chosen), OUT_LIKE(tel_track, tracks, chosen),
         EMIT(tel_residual, residuals, chosen))
{
    VSP_FOR_ROWS(i, chosen) {
        uint32_t event = vsp_event_of(chosen, i), number = vsp_reference(chosen, event, i), planes = geometry.rows;
        track_fit result;

        fit_track(&result, geometry, alignment, beam, clusters, event, chosen.clusters[i]);
        tracks.x[i] = result.last.state[0];
        tracks.y[i] = result.last.state[1];
        tracks.x_slope[i] = result.last.state[2];
        tracks.y_slope[i] = result.last.state[3];
        vsp_matrix_pack(tracks.covariance[i], result.last.covariance);
        tracks.chi2[i] = result.last.chi2;
        tracks.ndf[i] = (uint8_t)(2 * planes - 2);
        tracks.residuals[i] = vsp_between(number * planes, (number + 1) * planes);

        for (uint32_t plane = 0; plane < planes; plane++) {
            uint32_t u = 2 * plane, v = u + 1;
            double covariance[2][2] = {{result.weights[u][u], result.weights[u][v]},
                                       {result.weights[v][u], result.weights[v][v]}};
            double residual[2] = {result.gradient[u], result.gradient[v]};
            vsp_matrix_invert_positive(covariance, covariance);
            vsp_matrix_apply(residual, covariance, residual);
            VSP_EMIT(row, residuals);
            residuals.track[row] = number;
            residuals.cluster[row] = chosen.clusters[i][plane];
            residuals.plane[row] = (uint8_t)plane;
            residuals.u[row] = residual[0];
            residuals.v[row] = residual[1];
            residuals.u_error[row] = sqrt(covariance[0][0]);
            residuals.v_error[row] = sqrt(covariance[1][1]);
        }
    }
}

VSP_FACTORY(telescope_tracks, HELP("finds straight tracks through all planes, and fits them with a Kalman filter"),
            STEP(check), STEP(follow), STEP(choose), STEP(fit));
