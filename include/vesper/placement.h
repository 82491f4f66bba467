/* Where a module lies in the detector, for kernels and host code. docs/physics.md is the manual.
 *
 * vsp_placement is in double, and vsp_placementf in float. */
#ifndef VESPER_PLACEMENT_H
#define VESPER_PLACEMENT_H

#include <vesper/vectors.h>

/* `origin` is the module's own, and u, v and w are the unit vectors of its axes, all in the detector's frame. The
 * angles turn the module about the detector's x, then its y and then its z. */
#define VSP_I_PLACEMENTS(placement, vec3, real, f)                                                                     \
    typedef struct placement {                                                                                         \
        vec3 origin, u, v, w;                                                                                          \
    } placement;                                                                                                       \
    VSP_FUNCTION placement placement##_of_axes(vec3 origin, vec3 u, vec3 v, vec3 w)                                    \
    {                                                                                                                  \
        placement made = {origin, u, v, w};                                                                            \
        return made;                                                                                                   \
    }                                                                                                                  \
    VSP_FUNCTION placement placement##_of_angles(vec3 origin, real about_x, real about_y, real about_z)                \
    {                                                                                                                  \
        const real cx = cos##f(about_x), cy = cos##f(about_y), cz = cos##f(about_z);                                   \
        const real sx = sin##f(about_x), sy = sin##f(about_y), sz = sin##f(about_z);                                   \
        return placement##_of_axes(origin, vec3##_of(cz * cy, sz * cy, -sy),                                           \
                                   vec3##_of(cz * sy * sx - sz * cx, sz * sy * sx + cz * cx, cy * sx),                 \
                                   vec3##_of(cz * sy * cx + sz * sx, sz * sy * cx - cz * sx, cy * cx));                \
    }                                                                                                                  \
    VSP_FUNCTION vec3 placement##_global_direction(placement of, vec3 direction)                                       \
    {                                                                                                                  \
        return vec3##_add(vec3##_add(vec3##_scale(of.u, direction.x), vec3##_scale(of.v, direction.y)),                \
                          vec3##_scale(of.w, direction.z));                                                            \
    }                                                                                                                  \
    VSP_FUNCTION vec3 placement##_global_point(placement of, vec3 point)                                               \
    {                                                                                                                  \
        return vec3##_add(of.origin, placement##_global_direction(of, point));                                         \
    }                                                                                                                  \
    VSP_FUNCTION vec3 placement##_local_direction(placement of, vec3 direction)                                        \
    {                                                                                                                  \
        return vec3##_of(vec3##_dot(of.u, direction), vec3##_dot(of.v, direction), vec3##_dot(of.w, direction));       \
    }                                                                                                                  \
    VSP_FUNCTION vec3 placement##_local_point(placement of, vec3 point)                                                \
    {                                                                                                                  \
        return placement##_local_direction(of, vec3##_sub(point, of.origin));                                          \
    }                                                                                                                  \
    VSP_FUNCTION placement placement##_within(placement outer, placement inner)                                        \
    {                                                                                                                  \
        return placement##_of_axes(                                                                                    \
            placement##_global_point(outer, inner.origin), placement##_global_direction(outer, inner.u),               \
            placement##_global_direction(outer, inner.v), placement##_global_direction(outer, inner.w));               \
    }

VSP_I_PLACEMENTS(vsp_placementf, vsp_vec3f, float, f)
VSP_I_PLACEMENTS(vsp_placement, vsp_vec3, double, )

#endif
