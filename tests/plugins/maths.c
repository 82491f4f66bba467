/* Every maths function. */
#include <vesper.h>

#define IN_DOUBLE(name) , (double, name)
#define IN_FLOAT(name) , (float, name)
#define TABLE(name, ...) VSP_TABLE(name, __VA_ARGS__)
/* clang-format off */
#define FUNCTIONS(one, two) \
    one(sin) one(cos) one(tan) one(asin) one(acos) one(atan) one(sinh) one(cosh) one(tanh) one(asinh) one(acosh) \
    one(atanh) one(exp) one(exp2) one(expm1) one(log) one(log2) one(log10) one(log1p) one(cbrt) one(erf) one(erfc) \
    two(atan2) two(pow) two(hypot)
/* clang-format on */

VSP_TABLE(double_arguments, (double, x), (double, y));
VSP_TABLE(float_arguments, (float, x), (float, y));
TABLE(double_results, (double, builtin)FUNCTIONS(IN_DOUBLE, IN_DOUBLE));
TABLE(float_results, (float, builtin)FUNCTIONS(IN_FLOAT, IN_FLOAT));

#define OF_ONE(name) out.name[i] = name(in.x[i]);
#define OF_TWO(name) out.name[i] = name(in.x[i], in.y[i]);
#define OF_ONE_FLOAT(name) out.name[i] = name##f(in.x[i]);
#define OF_TWO_FLOATS(name) out.name[i] = name##f(in.x[i], in.y[i]);

VSP_KERNEL(maths_in_double, IN(double_arguments, in), OUT_LIKE(double_results, out, in))
{
    VSP_FOR_ROWS(i, in) {
        FUNCTIONS(OF_ONE, OF_TWO)
    }
    VSP_FOR_ROWS(i, in)
        out.builtin[i] = vsp_builtin(atan, in.x[i]);
}

VSP_KERNEL(maths_in_float, IN(float_arguments, in), OUT_LIKE(float_results, out, in))
{
    VSP_FOR_ROWS(i, in) {
        FUNCTIONS(OF_ONE_FLOAT, OF_TWO_FLOATS)
    }
    VSP_FOR_ROWS(i, in)
        out.builtin[i] = vsp_builtin(atanf, in.x[i]);
}
