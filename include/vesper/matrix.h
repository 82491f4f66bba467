/* Small matrices of fixed size, for kernels and host code. docs/physics.md is the manual.
 *
 * A matrix is a plain array such as `double covariance[5][5]`, and a vector one such as `double state[5]`, of double or
 * of float and in any memory. These macros are statements. The first argument gets the result, and may be among the
 * others. Sizes that don't fit are an error of the compiler. Arguments are evaluated many times. */
#ifndef VESPER_MATRIX_H
#define VESPER_MATRIX_H

#include <vesper/declare.h>

VSP_HEADER;

#ifdef __cplusplus
#define VSP_I_NUMBER(example) decltype((example) + 0)
#define VSP_I_REQUIRE(fits, message) static_assert(fits, message ", as arrays and not pointers")
#define VSP_I_SAME_TYPE __is_same
#else
#define VSP_I_NUMBER(example) __typeof__((example) + 0)
#define VSP_I_REQUIRE(fits, message) _Static_assert(fits, message ", as arrays and not pointers")
#define VSP_I_SAME_TYPE __builtin_types_compatible_p
#endif

/* A pointer's size would pass for that of a small array. The CPU's compiler has seen whatever a device's does. */
#ifdef VSP_DEVICE
#define VSP_I_IS_ARRAY(a) 1
#else
#define VSP_I_IS_ARRAY(a) (!VSP_I_SAME_TYPE(__typeof__(a), __typeof__(&(a)[0])))
#endif

#define VSP_I_ROWS(a) ((int)(sizeof(a) / sizeof((a)[0])))
#define VSP_I_COLUMNS(a) VSP_I_ROWS((a)[0])
#define VSP_I_UP_TO(i, end) for (int i = 0; i < (end); i++)
#define VSP_I_HAS_LENGTH(a, length) (VSP_I_IS_ARRAY(a) && VSP_I_ROWS(a) == (length))
#define VSP_I_HAS_SHAPE(a, rows, columns) (VSP_I_HAS_LENGTH(a, rows) && VSP_I_HAS_LENGTH((a)[0], columns))
#define VSP_I_IS_SQUARE(a, size) VSP_I_HAS_SHAPE(a, size, size)

/* Runs the statement for each element of a matrix, whose row is vsp_i_r and whose column is vsp_i_c. */
#define VSP_I_ELEMENTS(a) VSP_I_UP_TO(vsp_i_r, VSP_I_ROWS(a)) VSP_I_UP_TO(vsp_i_c, VSP_I_COLUMNS(a))
#define VSP_I_HERE(a) (a)[vsp_i_r][vsp_i_c]
#define VSP_I_ASSIGN(to, fits, message, value)                                                                         \
    do {                                                                                                               \
        VSP_I_REQUIRE(fits, message);                                                                                  \
        VSP_I_ELEMENTS(to) VSP_I_HERE(to) = (value);                                                                   \
    } while (0)

/* Sets `sum` to that of the terms for each vsp_i_n from 0 to count - 1, in that order. */
#define VSP_I_ADD_UP(sum, count, term) VSP_I_UP_TO(vsp_i_n, count)(sum) = vsp_i_n ? (sum) + (term) : (term)

/* Each element is a sum, and all are known before any is stored. */
#define VSP_I_ASSIGN_SUMS(to, fits, message, count, term)                                                              \
    do {                                                                                                               \
        VSP_I_NUMBER((to)[0][0]) vsp_i_sums[VSP_I_ROWS(to)][VSP_I_COLUMNS(to)] = {{0}};                                \
        VSP_I_ELEMENTS(to) VSP_I_ADD_UP(VSP_I_HERE(vsp_i_sums), count, term);                                          \
        VSP_I_ASSIGN(to, fits, message, VSP_I_HERE(vsp_i_sums));                                                       \
    } while (0)

#define VSP_I_ARE_ALIKE(a, b) VSP_I_HAS_SHAPE(a, VSP_I_ROWS(b), VSP_I_COLUMNS(b))

/* That number on the diagonal, and 0 elsewhere. */
#define vsp_matrix_diagonal(to, number)                                                                                \
    VSP_I_ASSIGN(to, VSP_I_ARE_ALIKE(to, to), "vsp_matrix_diagonal needs sizes [m][n]",                                \
                 vsp_i_r == vsp_i_c ? (number) : 0)
#define vsp_matrix_copy(to, a)                                                                                         \
    VSP_I_ASSIGN(to, VSP_I_ARE_ALIKE(to, a), "vsp_matrix_copy needs matrices of one size", VSP_I_HERE(a))
#define vsp_matrix_scale(to, a, number)                                                                                \
    do {                                                                                                               \
        const VSP_I_NUMBER((to)[0][0]) vsp_i_factor = (number);                                                        \
        VSP_I_ASSIGN(to, VSP_I_ARE_ALIKE(to, a), "vsp_matrix_scale needs matrices of one size",                        \
                     VSP_I_HERE(a) * vsp_i_factor);                                                                    \
    } while (0)
#define vsp_matrix_add(to, a, b)                                                                                       \
    VSP_I_ASSIGN(to, VSP_I_ARE_ALIKE(to, a) && VSP_I_ARE_ALIKE(to, b), "vsp_matrix_add needs matrices of one size",    \
                 VSP_I_HERE(a) + VSP_I_HERE(b))
#define vsp_matrix_sub(to, a, b)                                                                                       \
    VSP_I_ASSIGN(to, VSP_I_ARE_ALIKE(to, a) && VSP_I_ARE_ALIKE(to, b), "vsp_matrix_sub needs matrices of one size",    \
                 VSP_I_HERE(a) - VSP_I_HERE(b))
#define vsp_matrix_transpose(to, a)                                                                                    \
    VSP_I_ASSIGN_SUMS(to, VSP_I_HAS_SHAPE(a, VSP_I_COLUMNS(to), VSP_I_ROWS(to)),                                       \
                      "vsp_matrix_transpose(to, a) needs sizes [m][n] and [n][m]", 1, (a)[vsp_i_c][vsp_i_r])

/* a b */
#define vsp_matrix_mul(to, a, b)                                                                                       \
    VSP_I_ASSIGN_SUMS(to, VSP_I_HAS_SHAPE(a, VSP_I_ROWS(to), VSP_I_ROWS(b)) && VSP_I_COLUMNS(b) == VSP_I_COLUMNS(to),  \
                      "vsp_matrix_mul(to, a, b) needs sizes [m][n], [m][k] and [k][n]", VSP_I_ROWS(b),                 \
                      (a)[vsp_i_r][vsp_i_n] * (b)[vsp_i_n][vsp_i_c])

/* a times the transpose of b */
#define vsp_matrix_mul_transposed(to, a, b)                                                                            \
    VSP_I_ASSIGN_SUMS(to, VSP_I_HAS_SHAPE(to, VSP_I_ROWS(a), VSP_I_ROWS(b)) && VSP_I_COLUMNS(a) == VSP_I_COLUMNS(b),   \
                      "vsp_matrix_mul_transposed(to, a, b) needs sizes [m][n], [m][k] and [n][k]", VSP_I_COLUMNS(a),   \
                      (a)[vsp_i_r][vsp_i_n] * (b)[vsp_i_c][vsp_i_n])

/* a s times the transpose of a, for a symmetric s. The result is symmetric to the last bit. */
#define vsp_matrix_similarity(to, a, s)                                                                                \
    do {                                                                                                               \
        VSP_I_NUMBER((to)[0][0]) vsp_i_left[VSP_I_ROWS(a)][VSP_I_COLUMNS(a)] = {{0}};                                  \
        VSP_I_ELEMENTS(a)                                                                                              \
        VSP_I_ADD_UP(VSP_I_HERE(vsp_i_left), VSP_I_ROWS(s), (a)[vsp_i_r][vsp_i_n] * (s)[vsp_i_n][vsp_i_c]);            \
        VSP_I_ASSIGN_SUMS(to, VSP_I_IS_SQUARE(to, VSP_I_ROWS(a)) && VSP_I_IS_SQUARE(s, VSP_I_COLUMNS(a)),              \
                          "vsp_matrix_similarity(to, a, s) needs sizes [m][m], [m][n] and [n][n]", VSP_I_ROWS(s),      \
                          vsp_i_left[vsp_max(vsp_i_r, vsp_i_c)][vsp_i_n] * (a)[vsp_min(vsp_i_r, vsp_i_c)][vsp_i_n]);   \
    } while (0)

#define VSP_I_ASSIGN_VECTOR(to, fits, message, count, term)                                                            \
    do {                                                                                                               \
        VSP_I_REQUIRE(fits, message);                                                                                  \
        VSP_I_NUMBER((to)[0]) vsp_i_sums[VSP_I_ROWS(to)] = {0};                                                        \
        VSP_I_UP_TO(vsp_i_r, VSP_I_ROWS(to)) VSP_I_ADD_UP(vsp_i_sums[vsp_i_r], count, term);                           \
        VSP_I_UP_TO(vsp_i_r, VSP_I_ROWS(to))(to)[vsp_i_r] = vsp_i_sums[vsp_i_r];                                       \
    } while (0)

/* The vectors a x, y + a x and y - a x. */
#define vsp_matrix_apply(to, a, x)                                                                                     \
    VSP_I_ASSIGN_VECTOR(to, VSP_I_HAS_SHAPE(a, VSP_I_ROWS(to), VSP_I_ROWS(x)),                                         \
                        "vsp_matrix_apply(to, a, x) needs sizes [m], [m][n] and [n]", VSP_I_ROWS(x),                   \
                        (a)[vsp_i_r][vsp_i_n] * (x)[vsp_i_n])
#define VSP_I_APPLY_TO(to, y, sign, a, x)                                                                              \
    VSP_I_ASSIGN_VECTOR(to, VSP_I_HAS_SHAPE(a, VSP_I_ROWS(to), VSP_I_ROWS(x)) && VSP_I_ROWS(y) == VSP_I_ROWS(to),      \
                        "vsp_matrix_add_applied and _sub_applied(to, y, a, x) need sizes [m], [m], [m][n] and [n]",    \
                        VSP_I_ROWS(x) + 1,                                                                             \
                        vsp_i_n < VSP_I_ROWS(x) ? (sign) * (a)[vsp_i_r][vsp_i_n] * (x)[vsp_i_n] : (y)[vsp_i_r])
#define vsp_matrix_add_applied(to, y, a, x) VSP_I_APPLY_TO(to, y, 1, a, x)
#define vsp_matrix_sub_applied(to, y, a, x) VSP_I_APPLY_TO(to, y, -1, a, x)

/* The number x a x, such as a chi2. */
#define vsp_matrix_quadratic(to, a, x)                                                                                 \
    do {                                                                                                               \
        VSP_I_REQUIRE(VSP_I_IS_SQUARE(a, VSP_I_ROWS(x)), "vsp_matrix_quadratic(to, a, x) needs sizes [n][n] and [n]"); \
        VSP_I_NUMBER((a)[0][0]) vsp_i_sum = 0;                                                                         \
        VSP_I_ELEMENTS(a) vsp_i_sum += (x)[vsp_i_r] * VSP_I_HERE(a) * (x)[vsp_i_c];                                    \
        (to) = vsp_i_sum;                                                                                              \
    } while (0)

/* A float's root in float, so that it needs no double. */
#ifdef VSP_I_NO_DOUBLE
#define VSP_I_ROOT(x) sqrtf(x)
#else
#define VSP_I_ROOT(x) (sizeof(x) == sizeof(float) ? sqrtf((float)(x)) : sqrt((double)(x)))
#endif

/* The lower triangle L, with 0 above it, for which L times its transpose is a. It reads the lower triangle of a. If
 * that isn't positive definite, every element is NaN. */
#define vsp_matrix_cholesky(to, a)                                                                                     \
    do {                                                                                                               \
        VSP_I_NUMBER((to)[0][0]) vsp_i_lower[VSP_I_ROWS(a)][VSP_I_ROWS(a)] = {{0}};                                    \
        bool vsp_i_exists = true;                                                                                      \
        VSP_I_UP_TO(vsp_i_r, VSP_I_ROWS(a)) VSP_I_UP_TO(vsp_i_c, vsp_i_r + 1)                                          \
        {                                                                                                              \
            VSP_I_NUMBER((to)[0][0]) vsp_i_rest = VSP_I_HERE(a);                                                       \
            VSP_I_UP_TO(vsp_i_n, vsp_i_c) vsp_i_rest -= vsp_i_lower[vsp_i_r][vsp_i_n] * vsp_i_lower[vsp_i_c][vsp_i_n]; \
            vsp_i_exists &= vsp_i_c < vsp_i_r || vsp_i_rest > 0;                                                       \
            VSP_I_HERE(vsp_i_lower) =                                                                                  \
                vsp_i_c < vsp_i_r ? vsp_i_rest / vsp_i_lower[vsp_i_c][vsp_i_c] : VSP_I_ROOT(vsp_i_rest);               \
        }                                                                                                              \
        VSP_I_ASSIGN(to, VSP_I_IS_SQUARE(a, VSP_I_ROWS(to)) && VSP_I_ARE_ALIKE(to, a),                                 \
                     "vsp_matrix_cholesky needs square matrices of one size",                                          \
                     vsp_i_exists ? VSP_I_HERE(vsp_i_lower) : NAN);                                                    \
    } while (0)

/* The inverse of a covariance or another symmetric matrix that is positive definite, and else NaN in every element. It
 * reads the lower triangle, and the result is symmetric to the last bit. */
#define vsp_matrix_invert_positive(to, a)                                                                              \
    do {                                                                                                               \
        VSP_I_NUMBER((to)[0][0]) vsp_i_root[VSP_I_ROWS(a)][VSP_I_COLUMNS(a)];                                          \
        vsp_matrix_cholesky(vsp_i_root, a);                                                                            \
        VSP_I_UP_TO(vsp_i_r, VSP_I_ROWS(a))                                                                            \
        {                                                                                                              \
            vsp_i_root[vsp_i_r][vsp_i_r] = 1 / vsp_i_root[vsp_i_r][vsp_i_r];                                           \
            VSP_I_UP_TO(vsp_i_c, vsp_i_r)                                                                              \
            {                                                                                                          \
                VSP_I_NUMBER((to)[0][0]) vsp_i_sum = 0;                                                                \
                for (int vsp_i_n = vsp_i_c; vsp_i_n < vsp_i_r; vsp_i_n++)                                              \
                    vsp_i_sum -= vsp_i_root[vsp_i_r][vsp_i_n] * vsp_i_root[vsp_i_n][vsp_i_c];                          \
                VSP_I_HERE(vsp_i_root) = vsp_i_sum * vsp_i_root[vsp_i_r][vsp_i_r];                                     \
            }                                                                                                          \
        }                                                                                                              \
        VSP_I_ASSIGN_SUMS(to, VSP_I_ARE_ALIKE(to, a), "vsp_matrix_invert_positive needs matrices of one size",         \
                          VSP_I_ROWS(a), vsp_i_root[vsp_i_n][vsp_i_r] * vsp_i_root[vsp_i_n][vsp_i_c]);                 \
    } while (0)

#define VSP_I_SIZE_OF(x) ((x) < 0 ? -(x) : (x))

/* The inverse of any square matrix, by Gauss and Jordan's method with partial pivoting. If a pivot is 0 or NaN, every
 * element is NaN. Rounding may hide that a matrix is singular, and its inverse is then huge. */
#define vsp_matrix_invert(to, a)                                                                                       \
    do {                                                                                                               \
        enum {                                                                                                         \
            vsp_i_size = VSP_I_ROWS(a)                                                                                 \
        };                                                                                                             \
        VSP_I_NUMBER((to)[0][0]) vsp_i_both[vsp_i_size][2 * vsp_i_size], vsp_i_held;                                   \
        bool vsp_i_exists = true;                                                                                      \
        VSP_I_ELEMENTS(vsp_i_both)                                                                                     \
        VSP_I_HERE(vsp_i_both) = vsp_i_c < vsp_i_size ? VSP_I_HERE(a) : vsp_i_c - vsp_i_size == vsp_i_r;               \
        VSP_I_UP_TO(vsp_i_n, vsp_i_size)                                                                               \
        {                                                                                                              \
            for (int vsp_i_r = vsp_i_n + 1; vsp_i_r < vsp_i_size; vsp_i_r++) {                                         \
                if (VSP_I_SIZE_OF(vsp_i_both[vsp_i_r][vsp_i_n]) > VSP_I_SIZE_OF(vsp_i_both[vsp_i_n][vsp_i_n])) {       \
                    VSP_I_UP_TO(vsp_i_c, 2 * vsp_i_size)                                                               \
                    {                                                                                                  \
                        vsp_i_held = VSP_I_HERE(vsp_i_both);                                                           \
                        VSP_I_HERE(vsp_i_both) = vsp_i_both[vsp_i_n][vsp_i_c];                                         \
                        vsp_i_both[vsp_i_n][vsp_i_c] = vsp_i_held;                                                     \
                    }                                                                                                  \
                }                                                                                                      \
            }                                                                                                          \
            vsp_i_exists &= VSP_I_SIZE_OF(vsp_i_both[vsp_i_n][vsp_i_n]) > 0;                                           \
            vsp_i_held = 1 / vsp_i_both[vsp_i_n][vsp_i_n];                                                             \
            VSP_I_UP_TO(vsp_i_c, 2 * vsp_i_size) vsp_i_both[vsp_i_n][vsp_i_c] *= vsp_i_held;                           \
            VSP_I_UP_TO(vsp_i_r, vsp_i_size)                                                                           \
            {                                                                                                          \
                vsp_i_held = vsp_i_both[vsp_i_r][vsp_i_n];                                                             \
                VSP_I_UP_TO(vsp_i_c, vsp_i_r == vsp_i_n ? 0 : 2 * vsp_i_size)                                          \
                VSP_I_HERE(vsp_i_both) -= vsp_i_held * vsp_i_both[vsp_i_n][vsp_i_c];                                   \
            }                                                                                                          \
        }                                                                                                              \
        VSP_I_ASSIGN(to, VSP_I_IS_SQUARE(a, VSP_I_ROWS(to)) && VSP_I_ARE_ALIKE(to, a),                                 \
                     "vsp_matrix_invert needs square matrices of one size",                                            \
                     vsp_i_exists ? vsp_i_both[vsp_i_r][vsp_i_size + vsp_i_c] : NAN);                                  \
    } while (0)

/* A symmetric matrix to and from its lower triangle, row by row, as a table's column may hold it. */
#define VSP_I_PACKS(packed, s)                                                                                         \
    (VSP_I_IS_SQUARE(s, VSP_I_ROWS(s)) && 2 * VSP_I_ROWS(packed) == VSP_I_ROWS(s) * (VSP_I_ROWS(s) + 1))
#define VSP_I_PACKED_AT(row, column) ((row) * ((row) + 1) / 2 + (column))
#define vsp_matrix_pack(packed, s)                                                                                     \
    do {                                                                                                               \
        VSP_I_REQUIRE(VSP_I_PACKS(packed, s), "vsp_matrix_pack(packed, s) needs sizes [n (n + 1) / 2] and [n][n]");    \
        VSP_I_UP_TO(vsp_i_r, VSP_I_ROWS(s))                                                                            \
        VSP_I_UP_TO(vsp_i_c, vsp_i_r + 1)(packed)[VSP_I_PACKED_AT(vsp_i_r, vsp_i_c)] = VSP_I_HERE(s);                  \
    } while (0)
#define vsp_matrix_unpack(s, packed)                                                                                   \
    VSP_I_ASSIGN(s, VSP_I_PACKS(packed, s), "vsp_matrix_unpack(s, packed) needs sizes [n][n] and [n (n + 1) / 2]",     \
                 (packed)[VSP_I_PACKED_AT(vsp_max(vsp_i_r, vsp_i_c), vsp_min(vsp_i_r, vsp_i_c))])

#endif
