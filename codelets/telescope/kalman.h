/* A Kalman filter for straight tracks through planes at right angles to z. Lengths are in mm, and angles in rad.
 *
 * The state is x, y, dx/dz and dy/dz. A cluster is two measurements, u along the columns' numbers and v along the
 * rows', which are taken one at a time, so no matrix is inverted. */
#ifndef KALMAN_H
#define KALMAN_H

#include <vesper/matrix.h>
#include <vesper/placement.h>

#include "telescope.h"

#define TEL_PLANES 8 /* the most that a track can cross */

/* The first two have a row for each plane, in order. */
VSP_TABLE(tel_geometry, (double, z), (uint16_t, n_columns), (uint16_t, n_rows), (double, column_pitch),
          (double, row_pitch), (double, material));
VSP_TABLE(tel_alignment, (uint8_t, plane), (double, x), (double, y), (double, angle), (double, x_error),
          (double, y_error), (double, angle_error));
VSP_TABLE(tel_beam, (double, momentum), (double, x_divergence), (double, y_divergence));
VSP_TABLE(tel_candidate, (REF(clusters), clusters, TEL_PLANES), (double, chi2));

#define TELESCOPE CONDITION(tel_geometry, geometry), CONDITION(tel_alignment, alignment), CONDITION(tel_beam, beam)

typedef struct {
    double state[4], covariance[4][4], chi2;
} estimate;

/* It says that cosine * x + sine * y is `value`. */
typedef struct {
    double cosine, sine, value, variance;
    double by_angle; /* how the residual grows with its plane's angle */
} measurement;

/* What a measurement did to the estimate. `weight` is 1 over the innovation's variance. */
typedef struct {
    double gain[4], innovation, weight;
} correction;

/* A whole track. Of its chi2 as a function of the measurements' values, `gradient` is half the first derivative and
 * `weights` half the second. */
typedef struct {
    estimate last;
    measurement measured[2 * TEL_PLANES];
    double gradient[2 * TEL_PLANES], weights[2 * TEL_PLANES][2 * TEL_PLANES];
} track_fit;

typedef struct {
    vsp_placement place;
    double centre[2], pitch[2], x_variance, y_variance, angle_variance;
} sensor;

VSP_FUNCTION double squared(double value)
{
    return value * value;
}

VSP_FUNCTION sensor sensor_of(VSP_IN(tel_geometry) geometry, VSP_IN(tel_alignment) alignment, uint32_t plane)
{
    vsp_vec3 origin = vsp_vec3_of(alignment.x[plane], alignment.y[plane], geometry.z[plane]);
    vsp_vec3 u = vsp_vec3_cylindrical(1, alignment.angle[plane], 0);
    sensor self;

    self.place = vsp_placement_of_axes(origin, u, vsp_vec3_of(-u.y, u.x, 0), vsp_vec3_of(0, 0, 1));
    self.centre[0] = (geometry.n_columns[plane] + 1) / 2.0;
    self.centre[1] = (geometry.n_rows[plane] + 1) / 2.0;
    self.pitch[0] = geometry.column_pitch[plane];
    self.pitch[1] = geometry.row_pitch[plane];
    self.x_variance = squared(alignment.x_error[plane]);
    self.y_variance = squared(alignment.y_error[plane]);
    self.angle_variance = squared(alignment.angle_error[plane]);
    return self;
}

/* The alignment's errors count as the cluster's own. So cuts are wide while it is rough, and close as it improves. */
VSP_FUNCTION measurement measure(const sensor *on, VSP_IN(tel_cluster) clusters, uint32_t cluster, uint32_t axis)
{
    double u = (clusters.mean_column[cluster] - on->centre[0]) * on->pitch[0];
    double v = (clusters.mean_row[cluster] - on->centre[1]) * on->pitch[1];
    vsp_vec3 point = vsp_placement_global_point(on->place, vsp_vec3_of(u, v, 0));
    vsp_vec3 along = axis ? on->place.v : on->place.u;
    measurement self;

    self.cosine = along.x;
    self.sine = along.y;
    self.value = along.x * point.x + along.y * point.y;
    self.by_angle = axis ? u : -v;
    self.variance = squared(on->pitch[axis]) / 12 + squared(self.cosine) * on->x_variance +
                    squared(self.sine) * on->y_variance + squared(self.by_angle) * on->angle_variance;
    return self;
}

/* A particle of the beam, before the first plane. */
VSP_FUNCTION estimate from_beam(VSP_IN(tel_beam) beam)
{
    estimate self = {{0}, {{0}}, 0};

    self.covariance[2][2] = squared(beam.x_divergence[0]);
    self.covariance[3][3] = squared(beam.y_divergence[0]);
    return self;
}

/* Scatters in the plane before `plane`, and flies from there. */
VSP_FUNCTION void predict(estimate *self, VSP_IN(tel_geometry) geometry, VSP_IN(tel_beam) beam, uint32_t plane)
{
    double distance = geometry.z[plane] - geometry.z[plane - 1];
    double scattering = squared(0.0136 / beam.momentum[0]) * geometry.material[plane - 1];
    double flight[4][4] = {{1, 0, distance, 0}, {0, 1, 0, distance}, {0, 0, 1, 0}, {0, 0, 0, 1}};

    self->covariance[2][2] += scattering;
    self->covariance[3][3] += scattering;
    vsp_matrix_apply(self->state, flight, self->state);
    vsp_matrix_similarity(self->covariance, flight, self->covariance);
}

/* Nothing is known of the position before the `first` plane, whose measurements are simply adopted. */
VSP_FUNCTION correction update(estimate *self, measurement with, bool first)
{
    double direction[4] = {with.cosine, with.sine, 0, 0}, spread[4];
    correction made;

    vsp_matrix_apply(spread, self->covariance, direction);
    made.innovation = with.value - (with.cosine * self->state[0] + with.sine * self->state[1]);
    made.weight = first ? 0 : 1 / (with.cosine * spread[0] + with.sine * spread[1] + with.variance);
    for (int i = 0; i < 4; i++) {
        made.gain[i] = first ? direction[i] : spread[i] * made.weight;
        self->state[i] += made.gain[i] * made.innovation;
        for (int k = 0; k < 4; k++)
            self->covariance[i][k] += made.gain[i] * (first ? with.variance * direction[k] : -spread[k]);
    }
    self->chi2 += made.weight * squared(made.innovation);
    return made;
}

/* Innovations are independent, and linear in the measurements. Running the gains over a unit change of each measurement
 * gives their derivatives, and so those of chi2, with all the correlations that scattering causes. */
VSP_FUNCTION void fit_track(track_fit *self, VSP_IN(tel_geometry) geometry, VSP_IN(tel_alignment) alignment,
                            VSP_IN(tel_beam) beam, VSP_IN(tel_cluster) clusters, uint32_t event,
                            const uint32_t *references)
{
    double changes[2 * TEL_PLANES][4], derivatives[2 * TEL_PLANES];
    sensor on = sensor_of(geometry, alignment, 0);

    self->last = from_beam(beam);
    for (uint32_t now = 0; now < 2 * geometry.rows; now++) {
        uint32_t plane = now / 2;
        double distance = 0;
        if (plane > 0 && now % 2 == 0) {
            predict(&self->last, geometry, beam, plane);
            distance = geometry.z[plane] - geometry.z[plane - 1];
            on = sensor_of(geometry, alignment, plane);
        }
        measurement with = measure(&on, clusters, vsp_follow(clusters, event, references[plane]), now % 2);
        correction made = update(&self->last, with, plane == 0);

        self->measured[now] = with;
        self->gradient[now] = 0;
        for (int i = 0; i < 4; i++)
            changes[now][i] = 0;
        for (uint32_t a = 0; a <= now; a++) {
            changes[a][0] += distance * changes[a][2];
            changes[a][1] += distance * changes[a][3];
            derivatives[a] = (a == now) - (with.cosine * changes[a][0] + with.sine * changes[a][1]);
            for (int i = 0; i < 4; i++)
                changes[a][i] += made.gain[i] * derivatives[a];
            self->gradient[a] += made.weight * derivatives[a] * made.innovation;
            for (uint32_t b = 0; b <= a; b++) {
                double before = a == now ? 0 : self->weights[a][b];
                self->weights[a][b] = self->weights[b][a] = before + made.weight * derivatives[a] * derivatives[b];
            }
        }
    }
}

#endif
