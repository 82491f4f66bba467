/* What maths.h needs in double. Made by scripts/maths_constants.py, and then formatted. */

typedef double real_t;
typedef uint64_t real_bits;

#define REAL_WIDTH 64
#define REAL_DIGITS 53
#define REAL_BIAS 1023
#define REAL_PI_2_FIRST (1.5707963407039642)
#define REAL_PI_2_SECOND (-1.3909067564377153e-08)
#define REAL_PI_2_THIRD (-4.9789962505147994e-17)
#define REAL_2_PI (0.6366197723675814)
#define REAL_PI_4 (0.7853981633974483)
#define REAL_PI_4_HIGH (0.7853981633974483)
#define REAL_PI_4_LOW (3.061616997868383e-17)
#define REAL_LN2 (0.6931471805599453)
#define REAL_LN2_HIGH (0.6931471824645996)
#define REAL_LN2_LOW (-1.904654299957768e-09)
#define REAL_LOG2_E (1.4426950408889634)
#define REAL_LOG2_E_HIGH (1.4426950514316559)
#define REAL_LOG2_E_LOW (-1.0542692476429138e-08)
#define REAL_LOG10_E (0.4342944819032518)
#define REAL_LOG10_E_HIGH (0.4342944845557213)
#define REAL_LOG10_E_LOW (-2.6524694553078553e-09)
#define REAL_LOG10_2 (0.3010299956639812)
#define REAL_LOG10_2_HIGH (0.3010299950838089)
#define REAL_LOG10_2_LOW (5.801722962879576e-10)
#define REAL_TWO_THIRDS (0.6666666666666666)
#define REAL_TWO_THIRDS_HIGH (0.6666666666666666)
#define REAL_TWO_THIRDS_LOW (3.700743415417188e-17)
#define REAL_SQRT1_2 (0.7071067811865476)
#define REAL_CBRT2 (1.2599210498948732)
#define REAL_SQRT sqrt
#define REAL_FABS fabs
#define REAL_COPYSIGN copysign

/* 2 / pi, with the point after the second word */
VSP_CONSTANT uint32_t real_2_pi[] = {0x00000000, 0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599,
                                     0x3c439041, 0xfe5163ab, 0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c,
                                     0xfe1deb1c, 0xb129a73e, 0xe88235f5, 0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639,
                                     0x835339f4, 0x9c845f8b, 0xbdf9283b, 0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f,
                                     0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d, 0x7527bac7, 0xebe5f17b, 0x3d0739f7,
                                     0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046, 0xfc7b6bab};

/* (sin r - r) / r^3, where x = r^2 */
VSP_I_INLINE real_t real_sin_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2;

    return ((-0.16666666666666666 + x * 0.008333333333330901) +
            x2 * (-0.00019841269836686008 + x * 2.7557316064986773e-06)) +
           x4 * (-2.505112403138208e-08 + x * 1.59175674789068e-10);
}

/* (cos r - 1 + r^2 / 2) / r^4, where x = r^2 */
VSP_I_INLINE real_t real_cos_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2;

    return ((0.041666666666666664 + x * -0.0013888888888887367) +
            x2 * (2.480158729872029e-05 + x * -2.7557317248229367e-07)) +
           x4 * (2.0876141380294955e-09 + x * -1.1382280957702634e-11);
}

/* (asin r - r) / r^3, where x = r^2 */
VSP_I_INLINE real_t real_asin_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2, x8 = x4 * x4;

    return (((0.16666666666666669 + x * 0.07499999999998433) + x2 * (0.04464285714635543 + x * 0.030381944138531247)) +
            x4 * ((0.02237217294214989 + x * 0.017352392720869973) +
                  x2 * (0.013971212973552933 + x * 0.011479177415184906))) +
           x8 * (((0.01032281435018578 + x * 0.005457506718640358) +
                  x2 * (0.01740087944269402 + x * -0.014851887071247204)) +
                 x4 * 0.028757851367421566);
}

/* (atan r - r) / r^3, where x = r^2 */
VSP_I_INLINE real_t real_atan_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2, x8 = x4 * x4;

    return (((-0.3333333333333333 + x * 0.19999999999999488) + x2 * (-0.14285714285599188 + x * 0.11111111100917376)) +
            x4 * ((-0.09090908620322523 + x * 0.07692294712540285) +
                  x2 * (-0.06666435677235948 + x * 0.05879578429582425))) +
           x8 * (((-0.05240099507994713 + x * 0.04628024868570153) +
                  x2 * (-0.03806653672057366 + x * 0.025006503566489507)) +
                 x4 * -0.009215792047089858);
}

/* (sinh r - r) / r^3, where x = r^2 */
VSP_I_INLINE real_t real_sinh_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2;

    return ((0.16666666666666669 + x * 0.008333333333330011) +
            x2 * (0.00019841269863303223 + x * 2.75572680728901e-06)) +
           x4 * 2.5100569275813683e-08;
}

/* (cosh r - 1) / r^2, where x = r^2 */
VSP_I_INLINE real_t real_cosh_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2;

    return ((0.5 + x * 0.04166666666666668) + x2 * (0.0013888888888878923 + x * 2.4801587336841623e-05)) +
           x4 * (2.7557262852470396e-07 + x * 2.0918295266435273e-09);
}

/* (2 atanh r - 2 r) / r^3, where x = r^2 */
VSP_I_INLINE real_t real_log_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2;

    return ((0.666666666666667 + x * 0.3999999999989703) + x2 * (0.2857142862709691 + x * 0.22222210952099322)) +
           x4 * ((0.18182902409658547 + x * 0.15331280911137393) + x2 * 0.14621885923046002);
}

/* (2 atanh r - 2 r - 2 r^3 / 3) / r^5, where x = r^2 */
VSP_I_INLINE real_t real_pow_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2;

    return ((0.4 + x * 0.28571428571429386) + x2 * (0.22222222221642246 + x * 0.18181818338478878)) +
           x4 * ((0.1538459463342512 + x * 0.13334822557273274) + x2 * (0.11705758917686221 + x * 0.11728161265242555));
}

/* (erf r - r) / r, where x = r^2 */
VSP_I_INLINE real_t real_erf_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2, x8 = x4 * x4;

    return (((0.1283791670955126 + x * -0.37612638903183715) + x2 * (0.11283791670952596 + x * -0.026866170644428485)) +
            x4 * ((0.005223977615420539 + x * -0.0008548326188759752) +
                  x2 * (0.00012055289567541706 + x * -1.4924196305569617e-05))) +
           x8 * ((1.643068417974155e-06 + x * -1.5940066854661717e-07) + x2 * 1.1472499701094691e-08);
}

/* (e^x - 1 - x) / x^2 */
VSP_I_INLINE real_t real_exp_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2, x8 = x4 * x4;

    return (((0.5 + x * 0.1666666666666667) + x2 * (0.04166666666666667 + x * 0.008333333333326025)) +
            x4 * ((0.001388888888888367 + x * 0.00019841269875205077) +
                  x2 * (2.4801587325822283e-05 + x * 2.75572549134867e-06))) +
           x8 * ((2.7557273295539724e-07 + x * 2.5105419192016337e-08) + x2 * 2.091483135138041e-09);
}

/* (1 + 2 a) e^(a^2) erfc a - 5 / 4, where x = (a - 3) / (a + 3) */
VSP_I_INLINE real_t real_erfc_tail(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2, x8 = x4 * x4, x16 = x8 * x8;

    return ((((0.003008058269729653 + x * -0.1356211061245812) +
              x2 * (-0.047562294353451294 + x * 0.12964515870276302)) +
             x4 * ((-0.11927366341526527 + x * 0.06830802734388654) +
                   x2 * (-0.023770514919949765 + x * 0.0025293918179867645))) +
            x8 * (((0.0018886903783005575 + x * -0.0007798322979559134) +
                   x2 * (-0.00010515995521993017 + x * 0.0001250995831777096)) +
                  x4 * ((4.95022320095935e-06 + x * -2.010191642678182e-05) +
                        x2 * (-7.334807797626589e-07 + x * 3.4774387482669343e-06)))) +
           x16 * (((3.589552925459676e-07 + x * -6.280353928174554e-07) +
                   x2 * (-1.3897920793044854e-07 + x * 1.159329822030985e-07)) +
                  x4 * (3.195173887135863e-08 + x * -2.0027369128113012e-08));
}

/* The cube root of 1 + x, to a third of the digits */
VSP_I_INLINE real_t real_rough_cbrt(real_t x)
{
    const real_t x2 = x * x, x4 = x2 * x2;

    return ((0.9999992713797954 + x * 0.33331454186973514) + x2 * (-0.11098723920772995 + x * 0.062473416487538805)) +
           x4 * (-0.04455540781414309 + x * 0.025751485780441823);
}
