#include "backend/adders.h"
#include "support/test.h"

TEST("/adders/statements-use-no-result")
{
    static const char *const texts[] = {
        "{ vsp_atomic_add(&a[f(i)], 1); vsp_atomic_add(b, 2); }",
        "{ if (f(x)) vsp_atomic_add(a, 1); else vsp_atomic_add(b, 1); }",
        "{ VSP_FOR_ROWS(i, hits) /* x = */ vsp_atomic_add(a, 1); }",
        "#define FILL(a) { x = 1; \\\n vsp_atomic_add(a, 1); }",
        "/* x = vsp_atomic_add(a, 1); */",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_assert_false(adders_use_results(texts[i]));
}

TEST("/adders/anything-else-may-use-it")
{
    static const char *const texts[] = {
        "{ x = vsp_atomic_add(a, 1); }",        "{ return vsp_atomic_add(a, 1); }",
        "{ x = (int)vsp_atomic_add(a, 1); }",   "{ int x[] = {vsp_atomic_add(a, 1)}; }",
        "{ x = ({ vsp_atomic_add(a, 1); }); }", "{ for (; vsp_atomic_add(a, 1);) {} }",
        "{ vsp_atomic_add(a, 1) || f(); }",     "#define ADD(a) vsp_atomic_add(a, 1);",
        "#define ADD vsp_atomic_add",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_assert_true(adders_use_results(texts[i]));
}
