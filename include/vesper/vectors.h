/* Three-vectors, four-vectors and angles for kernels and host code. docs/physics.md is the manual.
 *
 * vsp_vec3 and vsp_vec4 are in double, and vsp_vec3f and vsp_vec4f in float. A function's name is its type's and an
 * ending, as in vsp_vec4_mass(). Conventions are those of ROOT and of Scikit-HEP's `vector`. */
#ifndef VESPER_VECTORS_H
#define VESPER_VECTORS_H

#include <vesper/declare.h>

/* In these `real` is the type of a number, and `f` what C's maths functions end in for it. */

/* Adding and subtracting `rounder` leaves a whole number, in a way that vectorises. */
#define VSP_I_ANGLES(real, f, turn, rounder)                                                                           \
    VSP_FUNCTION real vsp_delta_phi##f(real phi1, real phi2)                                                           \
    {                                                                                                                  \
        const real apart = phi1 - phi2;                                                                                \
        return apart - (turn) * ((apart * (1 / (turn)) + (rounder)) - (rounder));                                      \
    }                                                                                                                  \
    VSP_FUNCTION real vsp_delta_r2##f(real eta1, real phi1, real eta2, real phi2)                                      \
    {                                                                                                                  \
        const real eta = eta1 - eta2, phi = vsp_delta_phi##f(phi1, phi2);                                              \
        return eta * eta + phi * phi;                                                                                  \
    }                                                                                                                  \
    VSP_FUNCTION real vsp_delta_r##f(real eta1, real phi1, real eta2, real phi2)                                       \
    {                                                                                                                  \
        return sqrt##f(vsp_delta_r2##f(eta1, phi1, eta2, phi2));                                                       \
    }                                                                                                                  \
    VSP_FUNCTION real vsp_i_signed_root##f(real square)                                                                \
    {                                                                                                                  \
        return copysign##f(sqrt##f(fabs##f(square)), square);                                                          \
    }

/* What both kinds of vector have, from their x, y and z. */
#define VSP_I_DIRECTIONS(vec, real, f)                                                                                 \
    VSP_FUNCTION real vec##_pt(vec v)                                                                                  \
    {                                                                                                                  \
        return sqrt##f(v.x * v.x + v.y * v.y);                                                                         \
    }                                                                                                                  \
    VSP_FUNCTION real vec##_phi(vec v)                                                                                 \
    {                                                                                                                  \
        return atan2##f(v.y, v.x);                                                                                     \
    }                                                                                                                  \
    VSP_FUNCTION real vec##_theta(vec v)                                                                               \
    {                                                                                                                  \
        return atan2##f(vec##_pt(v), v.z);                                                                             \
    }                                                                                                                  \
    VSP_FUNCTION real vec##_eta(vec v)                                                                                 \
    {                                                                                                                  \
        return asinh##f(v.z / (vec##_pt(v) + (v.z == 0 ? (real)1 : 0)));                                               \
    }                                                                                                                  \
    VSP_FUNCTION real vec##_delta_phi(vec a, vec b)                                                                    \
    {                                                                                                                  \
        return vsp_delta_phi##f(vec##_phi(a), vec##_phi(b));                                                           \
    }                                                                                                                  \
    VSP_FUNCTION real vec##_delta_r(vec a, vec b)                                                                      \
    {                                                                                                                  \
        return vsp_delta_r##f(vec##_eta(a), vec##_phi(a), vec##_eta(b), vec##_phi(b));                                 \
    }

#define VSP_I_THREE_VECTORS(vec3, real, f)                                                                             \
    typedef struct vec3 {                                                                                              \
        real x, y, z;                                                                                                  \
    } vec3;                                                                                                            \
    VSP_FUNCTION vec3 vec3##_of(real x, real y, real z)                                                                \
    {                                                                                                                  \
        vec3 made = {x, y, z};                                                                                         \
        return made;                                                                                                   \
    }                                                                                                                  \
    VSP_FUNCTION vec3 vec3##_cylindrical(real rho, real phi, real z)                                                   \
    {                                                                                                                  \
        return vec3##_of(rho * cos##f(phi), rho * sin##f(phi), z);                                                     \
    }                                                                                                                  \
    VSP_FUNCTION vec3 vec3##_spherical(real r, real theta, real phi)                                                   \
    {                                                                                                                  \
        return vec3##_cylindrical(r * sin##f(theta), phi, r * cos##f(theta));                                          \
    }                                                                                                                  \
    VSP_FUNCTION vec3 vec3##_pt_eta_phi(real pt, real eta, real phi)                                                   \
    {                                                                                                                  \
        return vec3##_cylindrical(pt, phi, pt * sinh##f(eta));                                                         \
    }                                                                                                                  \
    VSP_FUNCTION vec3 vec3##_add(vec3 a, vec3 b)                                                                       \
    {                                                                                                                  \
        return vec3##_of(a.x + b.x, a.y + b.y, a.z + b.z);                                                             \
    }                                                                                                                  \
    VSP_FUNCTION vec3 vec3##_sub(vec3 a, vec3 b)                                                                       \
    {                                                                                                                  \
        return vec3##_of(a.x - b.x, a.y - b.y, a.z - b.z);                                                             \
    }                                                                                                                  \
    VSP_FUNCTION vec3 vec3##_scale(vec3 v, real by)                                                                    \
    {                                                                                                                  \
        return vec3##_of(v.x * by, v.y * by, v.z * by);                                                                \
    }                                                                                                                  \
    VSP_FUNCTION real vec3##_dot(vec3 a, vec3 b)                                                                       \
    {                                                                                                                  \
        return a.x * b.x + a.y * b.y + a.z * b.z;                                                                      \
    }                                                                                                                  \
    VSP_FUNCTION vec3 vec3##_cross(vec3 a, vec3 b)                                                                     \
    {                                                                                                                  \
        return vec3##_of(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);                         \
    }                                                                                                                  \
    VSP_FUNCTION real vec3##_mag(vec3 v)                                                                               \
    {                                                                                                                  \
        return sqrt##f(vec3##_dot(v, v));                                                                              \
    }                                                                                                                  \
    VSP_FUNCTION vec3 vec3##_unit(vec3 v)                                                                              \
    {                                                                                                                  \
        const real size = vec3##_mag(v);                                                                               \
        return vec3##_scale(v, 1 / (size + (size == 0 ? (real)1 : 0)));                                                \
    }                                                                                                                  \
    VSP_FUNCTION real vec3##_angle(vec3 a, vec3 b)                                                                     \
    {                                                                                                                  \
        return atan2##f(vec3##_mag(vec3##_cross(a, b)), vec3##_dot(a, b));                                             \
    }                                                                                                                  \
    VSP_FUNCTION vec3 vec3##_rotate(vec3 v, vec3 axis, real angle)                                                     \
    {                                                                                                                  \
        const vec3 unit = vec3##_unit(axis), along = vec3##_scale(unit, vec3##_dot(unit, v));                          \
        return vec3##_add(along, vec3##_add(vec3##_scale(vec3##_sub(v, along), cos##f(angle)),                         \
                                            vec3##_scale(vec3##_cross(unit, v), sin##f(angle))));                      \
    }

/* A negative mass stands for a negative square, both ways. */
#define VSP_I_FOUR_VECTORS(vec4, vec3, real, f)                                                                        \
    typedef struct vec4 {                                                                                              \
        real x, y, z, t;                                                                                               \
    } vec4;                                                                                                            \
    VSP_FUNCTION vec4 vec4##_of(real x, real y, real z, real t)                                                        \
    {                                                                                                                  \
        vec4 made = {x, y, z, t};                                                                                      \
        return made;                                                                                                   \
    }                                                                                                                  \
    VSP_FUNCTION vec4 vec4##_join(vec3 spatial, real t)                                                                \
    {                                                                                                                  \
        return vec4##_of(spatial.x, spatial.y, spatial.z, t);                                                          \
    }                                                                                                                  \
    VSP_FUNCTION vec3 vec4##_spatial(vec4 v)                                                                           \
    {                                                                                                                  \
        return vec3##_of(v.x, v.y, v.z);                                                                               \
    }                                                                                                                  \
    VSP_FUNCTION real vsp_i_energy##f(real p2, real mass)                                                              \
    {                                                                                                                  \
        const real square = p2 + mass * fabs##f(mass);                                                                 \
        return sqrt##f((square + fabs##f(square)) / 2);                                                                \
    }                                                                                                                  \
    VSP_FUNCTION vec4 vec4##_xyz_mass(real x, real y, real z, real mass)                                               \
    {                                                                                                                  \
        return vec4##_of(x, y, z, vsp_i_energy##f(x * x + y * y + z * z, mass));                                       \
    }                                                                                                                  \
    VSP_FUNCTION vec4 vec4##_pt_eta_phi_mass(real pt, real eta, real phi, real mass)                                   \
    {                                                                                                                  \
        const vec3 p = vec3##_pt_eta_phi(pt, eta, phi);                                                                \
        return vec4##_join(p, vsp_i_energy##f(pt * pt + p.z * p.z, mass));                                             \
    }                                                                                                                  \
    VSP_FUNCTION vec4 vec4##_pt_eta_phi_energy(real pt, real eta, real phi, real energy)                               \
    {                                                                                                                  \
        return vec4##_join(vec3##_pt_eta_phi(pt, eta, phi), energy);                                                   \
    }                                                                                                                  \
    VSP_FUNCTION vec4 vec4##_add(vec4 a, vec4 b)                                                                       \
    {                                                                                                                  \
        return vec4##_of(a.x + b.x, a.y + b.y, a.z + b.z, a.t + b.t);                                                  \
    }                                                                                                                  \
    VSP_FUNCTION vec4 vec4##_sub(vec4 a, vec4 b)                                                                       \
    {                                                                                                                  \
        return vec4##_of(a.x - b.x, a.y - b.y, a.z - b.z, a.t - b.t);                                                  \
    }                                                                                                                  \
    VSP_FUNCTION vec4 vec4##_scale(vec4 v, real by)                                                                    \
    {                                                                                                                  \
        return vec4##_of(v.x * by, v.y * by, v.z * by, v.t * by);                                                      \
    }                                                                                                                  \
    VSP_FUNCTION real vec4##_dot(vec4 a, vec4 b)                                                                       \
    {                                                                                                                  \
        return a.t * b.t - (a.x * b.x + a.y * b.y + a.z * b.z);                                                        \
    }                                                                                                                  \
    VSP_FUNCTION real vec4##_p(vec4 v)                                                                                 \
    {                                                                                                                  \
        return vec3##_mag(vec4##_spatial(v));                                                                          \
    }                                                                                                                  \
    VSP_FUNCTION real vec4##_mass2(vec4 v)                                                                             \
    {                                                                                                                  \
        return vec4##_dot(v, v);                                                                                       \
    }                                                                                                                  \
    VSP_FUNCTION real vec4##_mass(vec4 v)                                                                              \
    {                                                                                                                  \
        return vsp_i_signed_root##f(vec4##_mass2(v));                                                                  \
    }                                                                                                                  \
    VSP_FUNCTION real vec4##_mt(vec4 v)                                                                                \
    {                                                                                                                  \
        return vsp_i_signed_root##f((v.t - v.z) * (v.t + v.z));                                                        \
    }                                                                                                                  \
    VSP_FUNCTION real vec4##_et(vec4 v)                                                                                \
    {                                                                                                                  \
        return v.t * vec3##_pt(vec3##_unit(vec4##_spatial(v)));                                                        \
    }                                                                                                                  \
    VSP_FUNCTION real vec4##_rapidity(vec4 v)                                                                          \
    {                                                                                                                  \
        return atanh##f(v.z / v.t);                                                                                    \
    }                                                                                                                  \
    VSP_FUNCTION vec3 vec4##_velocity(vec4 v)                                                                          \
    {                                                                                                                  \
        return vec3##_of(v.x / v.t, v.y / v.t, v.z / v.t);                                                             \
    }                                                                                                                  \
    VSP_FUNCTION vec4 vec4##_boost(vec4 v, vec3 velocity)                                                              \
    {                                                                                                                  \
        const real gamma = 1 / sqrt##f(1 - vec3##_dot(velocity, velocity));                                            \
        const real t = gamma * (v.t + vec3##_dot(velocity, vec4##_spatial(v)));                                        \
        return vec4##_join(vec3##_add(vec4##_spatial(v), vec3##_scale(velocity, (v.t + t) * gamma / (1 + gamma))), t); \
    }                                                                                                                  \
    VSP_FUNCTION vec4 vec4##_in_frame_of(vec4 v, vec4 body)                                                            \
    {                                                                                                                  \
        const real mass = sqrt##f(vec4##_mass2(body)), t = vec4##_dot(v, body) / mass;                                 \
        return vec4##_join(vec4##_spatial(vec4##_sub(v, vec4##_scale(body, (v.t + t) / (body.t + mass)))), t);         \
    }

VSP_I_ANGLES(float, f, 6.28318531F, 12582912.0F)
VSP_I_THREE_VECTORS(vsp_vec3f, float, f)
VSP_I_DIRECTIONS(vsp_vec3f, float, f)
VSP_I_FOUR_VECTORS(vsp_vec4f, vsp_vec3f, float, f)
VSP_I_DIRECTIONS(vsp_vec4f, float, f)

VSP_I_ANGLES(double, , 6.283185307179586, 6755399441055744.0)
VSP_I_THREE_VECTORS(vsp_vec3, double, )
VSP_I_DIRECTIONS(vsp_vec3, double, )
VSP_I_FOUR_VECTORS(vsp_vec4, vsp_vec3, double, )
VSP_I_DIRECTIONS(vsp_vec4, double, )

#endif
