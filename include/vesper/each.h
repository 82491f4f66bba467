/* Preprocessor tools behind declare.h. Nothing here is for direct use. */
#ifndef VESPER_EACH_H
#define VESPER_EACH_H

#define VSP_I_JOIN(a, b) VSP_I_JOIN_(a, b)
#define VSP_I_JOIN_(a, b) a##b
#define VSP_I_STRING(...) VSP_I_STRING_(__VA_ARGS__)
#define VSP_I_STRING_(...) #__VA_ARGS__
#define VSP_I_FIRST(a, ...) a
#define VSP_I_SECOND(a, b, ...) b
#define VSP_I_OPEN(...) __VA_ARGS__

#define VSP_I_COUNT(...)                                                                                               \
    VSP_I_COUNT_(__VA_ARGS__, 64, 63, 62, 61, 60, 59, 58, 57, 56, 55, 54, 53, 52, 51, 50, 49, 48, 47, 46, 45, 44, 43,  \
                 42, 41, 40, 39, 38, 37, 36, 35, 34, 33, 32, 31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19, 18,   \
                 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define VSP_I_COUNT_(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21,   \
                     a22, a23, a24, a25, a26, a27, a28, a29, a30, a31, a32, a33, a34, a35, a36, a37, a38, a39, a40,    \
                     a41, a42, a43, a44, a45, a46, a47, a48, a49, a50, a51, a52, a53, a54, a55, a56, a57, a58, a59,    \
                     a60, a61, a62, a63, a64, n, ...)                                                                  \
    n

/* f(x, a) for each argument a, of at most 64. */
#define VSP_I_EACH(f, x, ...) VSP_I_JOIN(VSP_I_EACH_, VSP_I_COUNT(__VA_ARGS__))(f, x, __VA_ARGS__)
#define VSP_I_EACH_1(f, x, a) f(x, a)
#define VSP_I_EACH_2(f, x, a, ...) f(x, a) VSP_I_EACH_1(f, x, __VA_ARGS__)
#define VSP_I_EACH_3(f, x, a, ...) f(x, a) VSP_I_EACH_2(f, x, __VA_ARGS__)
#define VSP_I_EACH_4(f, x, a, ...) f(x, a) VSP_I_EACH_3(f, x, __VA_ARGS__)
#define VSP_I_EACH_5(f, x, a, ...) f(x, a) VSP_I_EACH_4(f, x, __VA_ARGS__)
#define VSP_I_EACH_6(f, x, a, ...) f(x, a) VSP_I_EACH_5(f, x, __VA_ARGS__)
#define VSP_I_EACH_7(f, x, a, ...) f(x, a) VSP_I_EACH_6(f, x, __VA_ARGS__)
#define VSP_I_EACH_8(f, x, a, ...) f(x, a) VSP_I_EACH_7(f, x, __VA_ARGS__)
#define VSP_I_EACH_9(f, x, a, ...) f(x, a) VSP_I_EACH_8(f, x, __VA_ARGS__)
#define VSP_I_EACH_10(f, x, a, ...) f(x, a) VSP_I_EACH_9(f, x, __VA_ARGS__)
#define VSP_I_EACH_11(f, x, a, ...) f(x, a) VSP_I_EACH_10(f, x, __VA_ARGS__)
#define VSP_I_EACH_12(f, x, a, ...) f(x, a) VSP_I_EACH_11(f, x, __VA_ARGS__)
#define VSP_I_EACH_13(f, x, a, ...) f(x, a) VSP_I_EACH_12(f, x, __VA_ARGS__)
#define VSP_I_EACH_14(f, x, a, ...) f(x, a) VSP_I_EACH_13(f, x, __VA_ARGS__)
#define VSP_I_EACH_15(f, x, a, ...) f(x, a) VSP_I_EACH_14(f, x, __VA_ARGS__)
#define VSP_I_EACH_16(f, x, a, ...) f(x, a) VSP_I_EACH_15(f, x, __VA_ARGS__)
#define VSP_I_EACH_17(f, x, a, ...) f(x, a) VSP_I_EACH_16(f, x, __VA_ARGS__)
#define VSP_I_EACH_18(f, x, a, ...) f(x, a) VSP_I_EACH_17(f, x, __VA_ARGS__)
#define VSP_I_EACH_19(f, x, a, ...) f(x, a) VSP_I_EACH_18(f, x, __VA_ARGS__)
#define VSP_I_EACH_20(f, x, a, ...) f(x, a) VSP_I_EACH_19(f, x, __VA_ARGS__)
#define VSP_I_EACH_21(f, x, a, ...) f(x, a) VSP_I_EACH_20(f, x, __VA_ARGS__)
#define VSP_I_EACH_22(f, x, a, ...) f(x, a) VSP_I_EACH_21(f, x, __VA_ARGS__)
#define VSP_I_EACH_23(f, x, a, ...) f(x, a) VSP_I_EACH_22(f, x, __VA_ARGS__)
#define VSP_I_EACH_24(f, x, a, ...) f(x, a) VSP_I_EACH_23(f, x, __VA_ARGS__)
#define VSP_I_EACH_25(f, x, a, ...) f(x, a) VSP_I_EACH_24(f, x, __VA_ARGS__)
#define VSP_I_EACH_26(f, x, a, ...) f(x, a) VSP_I_EACH_25(f, x, __VA_ARGS__)
#define VSP_I_EACH_27(f, x, a, ...) f(x, a) VSP_I_EACH_26(f, x, __VA_ARGS__)
#define VSP_I_EACH_28(f, x, a, ...) f(x, a) VSP_I_EACH_27(f, x, __VA_ARGS__)
#define VSP_I_EACH_29(f, x, a, ...) f(x, a) VSP_I_EACH_28(f, x, __VA_ARGS__)
#define VSP_I_EACH_30(f, x, a, ...) f(x, a) VSP_I_EACH_29(f, x, __VA_ARGS__)
#define VSP_I_EACH_31(f, x, a, ...) f(x, a) VSP_I_EACH_30(f, x, __VA_ARGS__)
#define VSP_I_EACH_32(f, x, a, ...) f(x, a) VSP_I_EACH_31(f, x, __VA_ARGS__)
#define VSP_I_EACH_33(f, x, a, ...) f(x, a) VSP_I_EACH_32(f, x, __VA_ARGS__)
#define VSP_I_EACH_34(f, x, a, ...) f(x, a) VSP_I_EACH_33(f, x, __VA_ARGS__)
#define VSP_I_EACH_35(f, x, a, ...) f(x, a) VSP_I_EACH_34(f, x, __VA_ARGS__)
#define VSP_I_EACH_36(f, x, a, ...) f(x, a) VSP_I_EACH_35(f, x, __VA_ARGS__)
#define VSP_I_EACH_37(f, x, a, ...) f(x, a) VSP_I_EACH_36(f, x, __VA_ARGS__)
#define VSP_I_EACH_38(f, x, a, ...) f(x, a) VSP_I_EACH_37(f, x, __VA_ARGS__)
#define VSP_I_EACH_39(f, x, a, ...) f(x, a) VSP_I_EACH_38(f, x, __VA_ARGS__)
#define VSP_I_EACH_40(f, x, a, ...) f(x, a) VSP_I_EACH_39(f, x, __VA_ARGS__)
#define VSP_I_EACH_41(f, x, a, ...) f(x, a) VSP_I_EACH_40(f, x, __VA_ARGS__)
#define VSP_I_EACH_42(f, x, a, ...) f(x, a) VSP_I_EACH_41(f, x, __VA_ARGS__)
#define VSP_I_EACH_43(f, x, a, ...) f(x, a) VSP_I_EACH_42(f, x, __VA_ARGS__)
#define VSP_I_EACH_44(f, x, a, ...) f(x, a) VSP_I_EACH_43(f, x, __VA_ARGS__)
#define VSP_I_EACH_45(f, x, a, ...) f(x, a) VSP_I_EACH_44(f, x, __VA_ARGS__)
#define VSP_I_EACH_46(f, x, a, ...) f(x, a) VSP_I_EACH_45(f, x, __VA_ARGS__)
#define VSP_I_EACH_47(f, x, a, ...) f(x, a) VSP_I_EACH_46(f, x, __VA_ARGS__)
#define VSP_I_EACH_48(f, x, a, ...) f(x, a) VSP_I_EACH_47(f, x, __VA_ARGS__)
#define VSP_I_EACH_49(f, x, a, ...) f(x, a) VSP_I_EACH_48(f, x, __VA_ARGS__)
#define VSP_I_EACH_50(f, x, a, ...) f(x, a) VSP_I_EACH_49(f, x, __VA_ARGS__)
#define VSP_I_EACH_51(f, x, a, ...) f(x, a) VSP_I_EACH_50(f, x, __VA_ARGS__)
#define VSP_I_EACH_52(f, x, a, ...) f(x, a) VSP_I_EACH_51(f, x, __VA_ARGS__)
#define VSP_I_EACH_53(f, x, a, ...) f(x, a) VSP_I_EACH_52(f, x, __VA_ARGS__)
#define VSP_I_EACH_54(f, x, a, ...) f(x, a) VSP_I_EACH_53(f, x, __VA_ARGS__)
#define VSP_I_EACH_55(f, x, a, ...) f(x, a) VSP_I_EACH_54(f, x, __VA_ARGS__)
#define VSP_I_EACH_56(f, x, a, ...) f(x, a) VSP_I_EACH_55(f, x, __VA_ARGS__)
#define VSP_I_EACH_57(f, x, a, ...) f(x, a) VSP_I_EACH_56(f, x, __VA_ARGS__)
#define VSP_I_EACH_58(f, x, a, ...) f(x, a) VSP_I_EACH_57(f, x, __VA_ARGS__)
#define VSP_I_EACH_59(f, x, a, ...) f(x, a) VSP_I_EACH_58(f, x, __VA_ARGS__)
#define VSP_I_EACH_60(f, x, a, ...) f(x, a) VSP_I_EACH_59(f, x, __VA_ARGS__)
#define VSP_I_EACH_61(f, x, a, ...) f(x, a) VSP_I_EACH_60(f, x, __VA_ARGS__)
#define VSP_I_EACH_62(f, x, a, ...) f(x, a) VSP_I_EACH_61(f, x, __VA_ARGS__)
#define VSP_I_EACH_63(f, x, a, ...) f(x, a) VSP_I_EACH_62(f, x, __VA_ARGS__)
#define VSP_I_EACH_64(f, x, a, ...) f(x, a) VSP_I_EACH_63(f, x, __VA_ARGS__)

/* The same inside VSP_I_EACH, which can't expand itself, for at most 8. */
#define VSP_I_INNER(f, ...) VSP_I_JOIN(VSP_I_INNER_, VSP_I_COUNT(__VA_ARGS__))(f, __VA_ARGS__)
#define VSP_I_INNER_1(f, a) f(a)
#define VSP_I_INNER_2(f, a, ...) f(a) VSP_I_INNER_1(f, __VA_ARGS__)
#define VSP_I_INNER_3(f, a, ...) f(a) VSP_I_INNER_2(f, __VA_ARGS__)
#define VSP_I_INNER_4(f, a, ...) f(a) VSP_I_INNER_3(f, __VA_ARGS__)
#define VSP_I_INNER_5(f, a, ...) f(a) VSP_I_INNER_4(f, __VA_ARGS__)
#define VSP_I_INNER_6(f, a, ...) f(a) VSP_I_INNER_5(f, __VA_ARGS__)
#define VSP_I_INNER_7(f, a, ...) f(a) VSP_I_INNER_6(f, __VA_ARGS__)
#define VSP_I_INNER_8(f, a, ...) f(a) VSP_I_INNER_7(f, __VA_ARGS__)

#endif
