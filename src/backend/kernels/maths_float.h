/* What maths.h needs in float. Made by scripts/maths_constants.py, and then formatted. */

typedef float real_t;
typedef uint32_t real_bits;

#define REAL_WIDTH 32
#define REAL_DIGITS 24
#define REAL_BIAS 127
#define REAL_PI_2_FIRST (1.57080078F)
#define REAL_PI_2_SECOND (-4.47034836e-06F)
#define REAL_PI_2_THIRD (1.58932547e-08F)
#define REAL_2_PI (0.636619747F)
#define REAL_PI_4 (0.785398185F)
#define REAL_PI_4_HIGH (0.785398245F)
#define REAL_PI_4_LOW (-8.14603425e-08F)
#define REAL_LN2 (0.693147182F)
#define REAL_LN2_HIGH (0.693115234F)
#define REAL_LN2_LOW (3.19461833e-05F)
#define REAL_LOG2_E (1.44269502F)
#define REAL_LOG2_E_HIGH (1.44287109F)
#define REAL_LOG2_E_LOW (-0.000176052854F)
#define REAL_LOG10_E (0.434294492F)
#define REAL_LOG10_E_HIGH (0.434326172F)
#define REAL_LOG10_E_LOW (-3.16899714e-05F)
#define REAL_LOG10_2 (0.301030010F)
#define REAL_LOG10_2_HIGH (0.301025391F)
#define REAL_LOG10_2_LOW (4.60503907e-06F)
#define REAL_TWO_THIRDS (0.666666687F)
#define REAL_TWO_THIRDS_HIGH (0.666666687F)
#define REAL_TWO_THIRDS_LOW (-1.98682155e-08F)
#define REAL_SQRT1_2 (0.707106769F)
#define REAL_CBRT2 (1.25992107F)
#define REAL_SQRT sqrtf
#define REAL_FABS fabsf
#define REAL_COPYSIGN copysignf

/* 2 / pi, with the point after the second word */
VSP_CONSTANT uint32_t real_2_pi[] = {0x00000000, 0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0,
                                     0xdb629599, 0x3c439041, 0xfe5163ab, 0xdebbc561, 0xb7246e3a, 0x424dd2e0};

/* (sin r - r) / r^3, where x = r^2 */
VSP_I_INLINE real_t real_sin_tail(real_t x)
{
    const real_t x2 = x * x;

    return (-0.166666672F + x * 0.00833333191F) + x2 * (-0.000198400769F + x * 2.72487023e-06F);
}

/* (cos r - 1 + r^2 / 2) / r^4, where x = r^2 */
VSP_I_INLINE real_t real_cos_tail(real_t x)
{
    const real_t x2 = x * x;

    return (0.0416666642F + x * -0.00138882978F) + x2 * 2.45469309e-05F;
}

/* (asin r - r) / r^3, where x = r^2 */
VSP_I_INLINE real_t real_asin_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2;

    return ((0.166666657F + x * 0.0750009418F) + x2 * (0.0445994027F + x * 0.0311006624F)) +
           x4 * (0.0171492379F + x * 0.0336908475F);
}

/* (atan r - r) / r^3, where x = r^2 */
VSP_I_INLINE real_t real_atan_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2;

    return ((-0.333333343F + x * 0.199998751F) + x2 * (-0.142798007F + x * 0.110068806F)) +
           x4 * (-0.0823550597F + x * 0.0422568582F);
}

/* (sinh r - r) / r^3, where x = r^2 */
VSP_I_INLINE real_t real_sinh_tail(real_t x)
{
    const real_t x2 = x * x;

    return (0.166666672F + x * 0.00833331048F) + x2 * 0.000198911803F;
}

/* (cosh r - 1) / r^2, where x = r^2 */
VSP_I_INLINE real_t real_cosh_tail(real_t x)
{
    const real_t x2 = x * x;

    return (0.500000000F + x * 0.0416664630F) + x2 * 0.00139338209F;
}

/* (2 atanh r - 2 r) / r^3, where x = r^2 */
VSP_I_INLINE real_t real_log_tail(real_t x)
{
    const real_t x2 = x * x;

    return (0.666666865F + x * 0.399886876F) + x2 * 0.295841008F;
}

/* (2 atanh r - 2 r - 2 r^3 / 3) / r^5, where x = r^2 */
VSP_I_INLINE real_t real_pow_tail(real_t x)
{
    const real_t x2 = x * x;

    return (0.400000006F + x * 0.285715342F) + x2 * (0.222046226F + x * 0.191242516F);
}

/* (erf r - r) / r, where x = r^2 */
VSP_I_INLINE real_t real_erf_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2;

    return ((0.128379166F + x * -0.376126200F) + x2 * (0.112833865F + x * -0.0268351138F)) +
           x4 * (0.00511533208F + x * -0.000675647985F);
}

/* (e^x - 1 - x) / x^2 */
VSP_I_INLINE real_t real_exp_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2;

    return ((0.500000000F + x * 0.166666672F) + x2 * (0.0416664630F + x * 0.00833331048F)) +
           x4 * (0.00139338209F + x * 0.000198911803F);
}

/* (1 + 2 a) e^(a^2) erfc a - 5 / 4, where x = (a - 3) / (a + 3) */
VSP_I_INLINE real_t real_erfc_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2, x8 = x4 * x4;

    return (((0.00300805713F + x * -0.135621101F) + x2 * (-0.0475621447F + x * 0.129644811F)) +
            x4 * ((-0.119277060F + x * 0.0683139563F) + x2 * (-0.0237433277F + x * 0.00248991582F))) +
           x8 * (0.00179918972F + x * -0.000665928703F);
}

/* The cube root of 1 + x, to a third of the digits */
VSP_I_INLINE real_t real_rough_cbrt(real_t x)
{
    const real_t x2 = x * x;

    return (0.999677658F + x * 0.338506669F) + x2 * -0.104227826F;
}
