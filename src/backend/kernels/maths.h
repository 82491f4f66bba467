/* The maths functions that give the same bits on every back end, within 2 units of the last place. They use integers
 * and + - * / sqrt of their own type alone, so those in float need no double.
 *
 * The text serves both types, and follows maths_parts.h and maths_double.h or maths_float.h. For a device, `real_` and
 * `REAL_` in all of these become a prefix for each type.
 *
 * Each function has two parts. real_usual_NAME() has no branch, so that it vectorises, and gives NaN for arguments that
 * it doesn't serve. real_rare_NAME() then takes those. */

#define REAL_ONLY_IF(condition, result) ((condition) ? (result) : REAL_NAN)
#define REAL_IS_NORMAL(x) (((x) >= REAL_LEAST) & ((x) < REAL_INFINITY))

/* For a function that is NaN wherever its usual part is. */
#define REAL_NOTHING_RARE(name)                                                                                        \
    VSP_I_INLINE real_t real_rare_##name(VSP_I_UNUSED real_t x)                                                        \
    {                                                                                                                  \
        return REAL_NAN;                                                                                               \
    }

/* Sine, cosine and tangent */

VSP_I_INLINE real_t real_sin_of(real_angle angle, real_t x)
{
    return real_flip(real_sine(angle, 0), real_bits_of(x));
}

VSP_I_INLINE real_t real_cos_of(real_angle angle, VSP_I_UNUSED real_t x)
{
    return real_sine(angle, 1);
}

/* A quotient would add up the errors of sine and cosine, so they keep more digits here. */
VSP_I_INLINE real_t real_tan_of(real_angle angle, real_t x)
{
    const real_t r = angle.rest.high, square = r * r;
    const real_pair start = real_ordered_sum(1, square * -0.5F);
    const real_pair sine = real_ordered_sum(r, angle.rest.low + r * square * real_sin_tail(square));
    const real_pair cosine =
        real_ordered_sum(start.high, (start.low - r * angle.rest.low) + square * square * real_cos_tail(square));
    const real_bits is_odd = angle.quarters & 1;
    const real_pair above = {real_pick(is_odd, -cosine.high, sine.high), real_pick(is_odd, -cosine.low, sine.low)};
    const real_pair below = {real_pick(is_odd, sine.high, cosine.high), real_pick(is_odd, sine.low, cosine.low)};

    return real_flip(real_total(real_quotient(above, below)), real_bits_of(x));
}

#define REAL_OF_AN_ANGLE(name)                                                                                         \
    VSP_I_INLINE real_t real_usual_##name(real_t x)                                                                    \
    {                                                                                                                  \
        const real_angle angle = real_reduce_angle(REAL_FABS(x));                                                      \
        return REAL_ONLY_IF(angle.is_accurate, real_##name##_of(angle, x));                                            \
    }                                                                                                                  \
    VSP_I_SELDOM real_t real_rare_##name(real_t x)                                                                     \
    {                                                                                                                  \
        return REAL_ONLY_IF(REAL_FABS(x) < REAL_INFINITY, real_##name##_of(real_reduce_any_angle(REAL_FABS(x)), x));   \
    }
REAL_OF_AN_ANGLE(sin)
REAL_OF_AN_ANGLE(cos)
REAL_OF_AN_ANGLE(tan)

/* Their inverses */

/* asin a up to 1/2, and beyond that asin sqrt((1 - a) / 2), which is half of acos a. NaN beyond 1. */
VSP_I_INLINE real_pair real_small_asin(real_t a)
{
    const real_bits is_large = a > 0.5F;
    const real_t square = real_pick(is_large, (1 - a) * 0.5F, a * a);
    const real_pair root = real_root(real_pair_of((1 - a) * 0.5F, 0));
    const real_pair sine = {real_pick(is_large, root.high, a), real_pick(is_large, root.low, 0)};

    return real_pair_of(sine.high, sine.low + real_total(sine) * square * real_asin_tail(square));
}

VSP_I_INLINE real_t real_usual_asin(real_t x)
{
    const real_pair part = real_small_asin(REAL_FABS(x));
    const real_t eighths = real_pick(REAL_FABS(x) > 0.5F, 2, 0), times = 1 - 1.5F * eighths;

    return REAL_COPYSIGN(real_add_eighths(eighths, times * part.high, times * part.low), x);
}
REAL_NOTHING_RARE(asin)

VSP_I_INLINE real_t real_usual_acos(real_t x)
{
    const real_pair part = real_small_asin(REAL_FABS(x));
    const real_t twice = real_pick(REAL_FABS(x) > 0.5F, REAL_COPYSIGN(2, x), 0);
    const real_t times = 1.5F * twice - REAL_COPYSIGN(1, x);

    return real_add_eighths(2 - twice, times * part.high, times * part.low);
}
REAL_NOTHING_RARE(acos)

/* The angle is a multiple of pi / 4 and the arc tangent of a ratio of at most 1/2. */
VSP_I_INLINE real_t real_usual_atan2(real_t y, real_t x)
{
    const real_bits is_steep = REAL_FABS(y) > REAL_FABS(x), is_left = real_bits_of(x) >> (REAL_WIDTH - 1);
    const real_t large = REAL_FABS(real_pick(is_steep, y, x)), small = REAL_FABS(real_pick(is_steep, x, y));
    const real_bits is_diagonal = small + small > large, sign = (is_steep ^ is_left) << (REAL_WIDTH - 1);
    const real_t ratio = (small - real_pick(is_diagonal, large, 0)) / (large + real_pick(is_diagonal, small, 0));
    const real_t r = real_flip(ratio, sign), square = r * r;
    const real_t eighths =
        real_pick(is_steep, 2, real_pick(is_left, 4, 0)) + real_flip(real_pick(is_diagonal, 1, 0), sign);

    return REAL_ONLY_IF(large < REAL_POWER(REAL_BIAS),
                        REAL_COPYSIGN(real_add_eighths(eighths, r, r * square * real_atan_tail(square)), y));
}

/* It moves the point to one of the same direction that the usual part serves. */
VSP_I_SELDOM real_t real_rare_atan2(real_t y, real_t x)
{
    const bool y_is_infinite = REAL_FABS(y) == REAL_INFINITY, x_is_infinite = REAL_FABS(x) == REAL_INFINITY;

    if (x != x || y != y)
        return REAL_NAN;
    if (x_is_infinite || y_is_infinite || y == 0)
        return real_usual_atan2(REAL_COPYSIGN(y_is_infinite, y), REAL_COPYSIGN(x_is_infinite || !y_is_infinite, x));
    return real_usual_atan2(y * 0.5F, x * 0.5F);
}

VSP_I_INLINE real_t real_usual_atan(real_t x)
{
    return real_usual_atan2(x, 1);
}

VSP_I_SELDOM real_t real_rare_atan(real_t x)
{
    return real_rare_atan2(x, 1);
}

/* Exponentials */

VSP_I_INLINE real_t real_usual_value(real_split x)
{
    return real_total(real_one_plus(x.part)) * real_two_to(x.power);
}

/* `exponent` is the result's natural logarithm, roughly. Far out of range, x itself means nothing. */
VSP_I_SELDOM real_t real_any_value(real_split x, real_t exponent)
{
    if (REAL_FABS(exponent) < REAL_BIAS)
        return real_scale(real_total(real_one_plus(x.part)), x.power);
    return exponent > 0 ? REAL_INFINITY : REAL_ONLY_IF(exponent < 0, 0);
}

VSP_I_INLINE real_t real_usual_exp(real_t x)
{
    return REAL_ONLY_IF(REAL_FABS(x) < REAL_USUAL_EXPONENT, real_usual_value(real_exp_split(x, 0)));
}

VSP_I_SELDOM real_t real_rare_exp(real_t x)
{
    return real_any_value(real_exp_split(x, 0), x);
}

VSP_I_INLINE real_split real_exp2_split(real_t x)
{
    const real_t power = real_round(x);
    const real_pair rest = real_product(real_pair_of(x - power, 0), real_pair_of(REAL_LN2_HIGH, REAL_LN2_LOW));

    return real_exp_of_rest(power, real_normalise(rest));
}

VSP_I_INLINE real_t real_usual_exp2(real_t x)
{
    return REAL_ONLY_IF(REAL_FABS(x) < REAL_BIAS - 3, real_usual_value(real_exp2_split(x)));
}

VSP_I_SELDOM real_t real_rare_exp2(real_t x)
{
    return real_any_value(real_exp2_split(x), x * REAL_LN2);
}

VSP_I_INLINE real_t real_usual_expm1(real_t x)
{
    return REAL_ONLY_IF(REAL_FABS(x) < REAL_USUAL_EXPONENT, REAL_COPYSIGN(real_total(real_expm1_pair(x)), x));
}

VSP_I_SELDOM real_t real_rare_expm1(real_t x)
{
    return x < 0 ? -1 : real_rare_exp(x);
}

/* Hyperbolic functions */

/* sinh a for a `sign` of -1, and cosh a for 1, by their addition theorems from those of n ln 2 and of the rest. */
VSP_I_INLINE real_t real_hyperbolic(real_t a, real_t sign)
{
    const real_split reduced = real_reduce_exponent(real_pair_of(a, 0));
    const real_t r = reduced.part.high, square = r * r;
    const real_t up = real_two_to(reduced.power - 1), down = sign * real_two_to(-1 - reduced.power);
    const real_t same = up + down, other = up - down;
    const real_t small =
        other * (reduced.part.low + r * square * real_sinh_tail(square)) + same * square * real_cosh_tail(square);

    return REAL_ONLY_IF(a < REAL_USUAL_EXPONENT, same + (other * r + small));
}

VSP_I_INLINE real_t real_usual_cosh(real_t x)
{
    return real_hyperbolic(REAL_FABS(x), 1);
}

VSP_I_SELDOM real_t real_rare_cosh(real_t x)
{
    real_split grown = real_exp_split(REAL_FABS(x), 0);

    grown.power -= 1;
    return real_any_value(grown, REAL_FABS(x));
}

VSP_I_INLINE real_t real_usual_sinh(real_t x)
{
    return REAL_COPYSIGN(real_hyperbolic(REAL_FABS(x), -1), x);
}

VSP_I_SELDOM real_t real_rare_sinh(real_t x)
{
    return REAL_ONLY_IF(x == x, REAL_COPYSIGN(real_rare_cosh(x), x));
}

VSP_I_INLINE real_t real_usual_tanh(real_t x)
{
    const real_pair above = real_normalise(real_expm1_pair(2 * (REAL_FABS(x) > 20 ? 20 : REAL_FABS(x))));
    const real_pair sum = real_sum(2, above.high), below = {sum.high, sum.low + above.low};

    return REAL_COPYSIGN(real_total(real_quotient(above, below)), x);
}
REAL_NOTHING_RARE(tanh)

/* Logarithms */

VSP_I_INLINE real_t real_log_in_base(real_split x, real_pair of_two, real_pair of_e)
{
    const real_t f = x.part.high, high = real_high(f);
    const real_pair sum = real_ordered_sum(x.power * of_two.high, high * of_e.high);
    const real_t small = (sum.low + x.power * of_two.low) + high * of_e.low;

    return sum.high + (small + ((f - high) + real_log_beyond(f)) * real_total(of_e));
}

VSP_I_INLINE real_t real_log_of(real_split x)
{
    return real_log_of_split(x, 0);
}

VSP_I_INLINE real_t real_log2_of(real_split x)
{
    return real_log_in_base(x, real_pair_of(1, 0), real_pair_of(REAL_LOG2_E_HIGH, REAL_LOG2_E_LOW));
}

VSP_I_INLINE real_t real_log10_of(real_split x)
{
    return real_log_in_base(x, real_pair_of(REAL_LOG10_2_HIGH, REAL_LOG10_2_LOW),
                            real_pair_of(REAL_LOG10_E_HIGH, REAL_LOG10_E_LOW));
}

/* For an x that isn't both positive and finite. */
VSP_I_INLINE real_t real_special_log(real_t x)
{
    return x == 0 ? -REAL_INFINITY : REAL_ONLY_IF(x > 0, x);
}

#define REAL_LOGARITHM(name)                                                                                           \
    VSP_I_INLINE real_t real_usual_##name(real_t x)                                                                    \
    {                                                                                                                  \
        return REAL_ONLY_IF(REAL_IS_NORMAL(x), real_##name##_of(real_split_of(x, 0)));                                 \
    }                                                                                                                  \
    VSP_I_SELDOM real_t real_rare_##name(real_t x)                                                                     \
    {                                                                                                                  \
        return x > 0 && x < REAL_LEAST ? real_##name##_of(real_split_of_any(x)) : real_special_log(x);                 \
    }
REAL_LOGARITHM(log)
REAL_LOGARITHM(log2)
REAL_LOGARITHM(log10)

VSP_I_INLINE real_t real_usual_log1p(real_t x)
{
    return REAL_ONLY_IF(REAL_IS_NORMAL(1 + x), REAL_COPYSIGN(real_log1p_pair(real_pair_of(x, 0)), x));
}

VSP_I_SELDOM real_t real_rare_log1p(real_t x)
{
    return real_special_log(1 + x);
}

/* Inverse hyperbolic functions. Beyond 2^digits, asinh x and acosh x are both log 2 x. */

VSP_I_INLINE real_t real_usual_asinh(real_t x)
{
    const real_t a = REAL_FABS(x), square = a * a;

    return REAL_ONLY_IF(a < REAL_POWER(REAL_DIGITS),
                        REAL_COPYSIGN(real_log1p_pair(real_sum(a, square / (1 + REAL_SQRT(1 + square)))), x));
}

VSP_I_INLINE real_t real_usual_acosh(real_t x)
{
    const real_t t = x - 1;
    const real_pair root = real_root(real_sum(2 * t, t * t)), sum = real_sum(root.high, t);

    return REAL_ONLY_IF((x >= 1) & (x < REAL_POWER(REAL_DIGITS)),
                        real_log1p_pair(real_ordered_sum(sum.high, sum.low + root.low)));
}

VSP_I_SELDOM real_t real_rare_acosh(real_t x)
{
    return REAL_ONLY_IF(x > 1, x < REAL_INFINITY ? real_log_of(real_split_of(x, 1)) : x);
}

VSP_I_SELDOM real_t real_rare_asinh(real_t x)
{
    return REAL_ONLY_IF(x == x, REAL_COPYSIGN(real_rare_acosh(REAL_FABS(x)), x));
}

VSP_I_INLINE real_t real_usual_atanh(real_t x)
{
    const real_t a = REAL_FABS(x);
    const real_pair ratio = real_normalise(real_quotient(real_pair_of(2 * a, 0), real_ordered_sum(1, -a)));

    return REAL_ONLY_IF(a < 1, REAL_COPYSIGN(0.5F * real_log1p_pair(ratio), x));
}

VSP_I_SELDOM real_t real_rare_atanh(real_t x)
{
    return REAL_ONLY_IF(REAL_FABS(x) == 1, REAL_COPYSIGN(REAL_INFINITY, x));
}

/* Powers and roots */

VSP_I_INLINE real_pair real_exponent_of_power(real_split x, real_t y)
{
    return real_normalise(real_product(real_long_log(x), real_pair_of(y, 0)));
}

/* A square is x * x, so that a compiler may write that in its place. */
VSP_I_INLINE real_t real_usual_pow(real_t x, real_t y)
{
    const real_pair exponent = real_exponent_of_power(real_split_of(x, 0), y);
    const real_t power = real_usual_value(real_exp_split(exponent.high, exponent.low));

    return y == 2 ? x * x : REAL_ONLY_IF(REAL_IS_NORMAL(x) & (REAL_FABS(exponent.high) < REAL_USUAL_EXPONENT), power);
}

/* For an x that isn't negative, and no NaN. */
VSP_I_SELDOM real_t real_any_power(real_t x, real_t y)
{
    if (x == 1)
        return 1;
    if (x == 0 || x == REAL_INFINITY || REAL_FABS(y) > REAL_POWER(REAL_WIDTH))
        return (x > 1) == (y > 0) ? REAL_INFINITY : 0;

    const real_pair exponent = real_exponent_of_power(real_split_of_any(x), y);
    return real_any_value(real_exp_split(exponent.high, exponent.low), exponent.high);
}

VSP_I_INLINE bool real_is_whole(real_t x)
{
    const real_t a = REAL_FABS(x), all_whole = REAL_POWER(REAL_FRACTION);

    return a >= all_whole || (a + all_whole) - all_whole == a;
}

VSP_I_SELDOM real_t real_rare_pow(real_t x, real_t y)
{
    if (x == 1 || y == 0)
        return 1;
    if (x != x || y != y || (x < 0 && x > -REAL_INFINITY && !real_is_whole(y)))
        return REAL_NAN;

    const real_t size = real_any_power(REAL_FABS(x), y);
    return real_is_whole(y) && !real_is_whole(y * 0.5F) ? REAL_COPYSIGN(size, x) : size;
}

VSP_I_INLINE real_t real_usual_hypot(real_t x, real_t y)
{
    const real_t square = x * x + y * y;

    return REAL_ONLY_IF((square > REAL_POWER(REAL_DIGITS - REAL_BIAS)) & (square < REAL_INFINITY), REAL_SQRT(square));
}

VSP_I_SELDOM real_t real_rare_hypot(real_t x, real_t y)
{
    const real_t shift = (REAL_FABS(x) > 1 || REAL_FABS(y) > 1 ? -0.75F : 0.75F) * (REAL_BIAS + 1);
    const real_t a = x * real_two_to(shift), b = y * real_two_to(shift);

    if (REAL_FABS(x) == REAL_INFINITY || REAL_FABS(y) == REAL_INFINITY)
        return REAL_INFINITY;
    return REAL_ONLY_IF(x == x && y == y, REAL_SQRT(a * a + b * b) * real_two_to(-shift));
}

/* A guess so short that its cube is exact, corrected by the binomial series. */
VSP_I_INLINE real_t real_cbrt_of(real_split x)
{
    const real_t third = (real_t)1 / 3, power = real_round(x.power * third), left = x.power - 3 * power;
    const real_t factor = real_pick(left > 0, REAL_CBRT2, real_pick(left < 0, 1 / REAL_CBRT2, 1));
    const real_t guess = real_leading(factor * real_rough_cbrt(x.part.high), REAL_DIGITS / 3);
    const real_t cube = guess * guess * guess, d = ((1 + x.part.high) * real_two_to(left) - cube) / cube * third;

    return (guess + guess * d * (1 - d * (1 - d * third * (5 - 10 * d)))) * real_two_to(power);
}

VSP_I_INLINE real_t real_usual_cbrt(real_t x)
{
    return REAL_ONLY_IF(REAL_IS_NORMAL(REAL_FABS(x)), REAL_COPYSIGN(real_cbrt_of(real_split_of(REAL_FABS(x), 0)), x));
}

VSP_I_SELDOM real_t real_rare_cbrt(real_t x)
{
    if (x != 0 && REAL_FABS(x) < REAL_LEAST)
        return REAL_COPYSIGN(real_cbrt_of(real_split_of_any(REAL_FABS(x))), x);
    return REAL_ONLY_IF(x == x, x);
}

/* The error function */

/* erfc a from 3/4 up, in Shepherd and Laframboise's form. Beyond `last` it is 0. */
VSP_I_INLINE real_t real_far_erfc(real_t from)
{
    const real_t last = REAL_WIDTH == 64 ? 28 : 11, a = from > last ? last : from;
    const real_pair square = real_normalise(real_product(real_pair_of(a, 0), real_pair_of(a, 0)));
    const real_split fall = real_exp_split(-square.high, -square.low);
    const real_pair above = real_ordered_sum(1.25F, real_erfc_tail((a - 3) / (a + 3)));
    const real_pair ratio = real_quotient(above, real_ordered_sum(2 * a, 1));

    return real_scale(real_total(real_product(ratio, real_normalise(real_one_plus(fall.part)))), fall.power);
}

VSP_I_INLINE real_t real_usual_erf(real_t x)
{
    const real_t a = REAL_FABS(x);

    return REAL_COPYSIGN(a < 0.75F ? a + a * real_erf_tail(a * a) : 1 - real_far_erfc(a), x);
}
REAL_NOTHING_RARE(erf)

VSP_I_INLINE real_t real_usual_erfc(real_t x)
{
    const real_pair near = real_ordered_sum(1, -x);
    const real_t far = real_far_erfc(REAL_FABS(x));

    return REAL_FABS(x) < 0.75F ? near.high + (near.low - x * real_erf_tail(x * x)) : x < 0 ? 2 - far : far;
}
REAL_NOTHING_RARE(erfc)

/* The whole functions */

#define REAL_WHOLE(name, formals, actuals)                                                                             \
    VSP_I_INLINE real_t real_##name formals                                                                            \
    {                                                                                                                  \
        const real_t usual = real_usual_##name actuals;                                                                \
        return usual == usual ? usual : real_rare_##name actuals;                                                      \
    }
#define REAL_WHOLE_OF_ONE(name) REAL_WHOLE(name, (real_t x), (x))
#define REAL_WHOLE_OF_TWO(name) REAL_WHOLE(name, (real_t x, real_t y), (x, y))
VSP_I_MATHS(REAL_WHOLE_OF_ONE, REAL_WHOLE_OF_TWO)
