/* Declaring tables and factories. docs/factories.md is the manual.
 *
 *   VSP_TABLE(name, (type, column), ...);
 *   VSP_KERNEL(name, items...) { ... }        a portable factory of one kernel
 *   VSP_HOST_FACTORY(name, items...) { ... }  a function of one event, on the host
 *   VSP_STEP(name, items...) { ... }          a kernel, for STEP(name)
 *   VSP_CPU_STEP(name, items...) { ... }      host code for a whole batch, for NATIVE_CPU(name)
 *   VSP_FACTORY(name, items...);              a factory of several steps
 *   VSP_PACK(ctype, object, table, rows) { ... }             turns a host object into rows
 *   VSP_UNPACK(ctype, object, destroy, table, rows) { ... }  and back
 */
#ifndef VESPER_DECLARE_H
#define VESPER_DECLARE_H

#include <vesper/kernel.h>

#ifdef __cplusplus
#include <exception>
#endif

/* Devices compile a kernel's source when they first need it, so the assembler copies each file that uses these macros
 * into the plugin, once. */
#define VSP_I_EMBED(file)                                                                                              \
    __asm__(".ifndef \".Lvsp " file "\"\n"                                                                             \
            ".pushsection vsp_sources, \"a\"\n"                                                                        \
            "\".Lvsp " file "\": .asciz \"" file "\"\n"                                                                \
            ".incbin \"" file "\"\n"                                                                                   \
            ".byte 0\n"                                                                                                \
            ".popsection\n"                                                                                            \
            ".endif")

VSP_BEGIN_DECLS
/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses these names */
extern const char __start_vsp_sources[] __attribute__((visibility("hidden"))),
    /* NOLINTNEXTLINE(bugprone-reserved-identifier) */
    __stop_vsp_sources[] __attribute__((visibility("hidden")));
/* The ends of the section that VSP_I_MARK fills. Both are NULL in a plugin that has no mark. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
extern const vsp_i_mark __start_vsp_marks[] __attribute__((weak, visibility("hidden"))),
    /* NOLINTNEXTLINE(bugprone-reserved-identifier) */
    __stop_vsp_marks[] __attribute__((weak, visibility("hidden")));
VSP_END_DECLS

/* `vesper build` defines it, in front of the source. */
#ifndef VSP_I_BUILD
#define VSP_I_BUILD NULL
#endif

/* A header of kernels that uses none of the other macros says `VSP_HEADER;`. */
#define VSP_HEADER VSP_I_EMBED(__FILE__)
#define VSP_FUNCTION                                                                                                   \
    VSP_I_SWITCH_MATHS                                                                                                 \
    VSP_HEADER;                                                                                                        \
    VSP_I_INLINE
#define VSP_CONSTANT                                                                                                   \
    VSP_HEADER;                                                                                                        \
    VSP_I_UNUSED static const

#define VSP_I_DESCRIBE_COLUMN(x, column) VSP_I_COLUMN(VSP_I_DESCRIBE_COLUMN_, x, column)
#define VSP_I_DESCRIBE_COLUMN_2(x, type, code, target, name) {#name, code, 1, target},
#define VSP_I_DESCRIBE_COLUMN_3(x, type, code, target, name, length) {#name, code, length, target},
#define VSP_I_ADVANCE(view, column) view.VSP_I_COLUMN_(VSP_I_SECOND, VSP_I_OPEN column, ) += first;

#define VSP_I_SLICE(access, table, ...)                                                                                \
    VSP_I_UNUSED VSP_I_INLINE vsp_i_##access##_##table vsp_i_slice_##access##_##table(vsp_i_##access##_##table view,   \
                                                                                      uint32_t first, uint32_t rows)   \
    {                                                                                                                  \
        VSP_I_EACH(VSP_I_ADVANCE, view, __VA_ARGS__)                                                                   \
        view.rows = rows;                                                                                              \
        view.vsp_i.base = first;                                                                                       \
        return view;                                                                                                   \
    }

#define VSP_I_TABLE(table, ...)                                                                                        \
    VSP_I_VIEWS(table, __VA_ARGS__);                                                                                   \
    VSP_I_SLICE(in, table, __VA_ARGS__)                                                                                \
    VSP_I_SLICE(out, table, __VA_ARGS__)                                                                               \
    static const vsp_column vsp_i_columns_##table[] = {VSP_I_EACH(VSP_I_DESCRIBE_COLUMN, , __VA_ARGS__)};              \
    VSP_I_UNUSED static const vsp_schema vsp_i_schema_##table = {#table, vsp_i_columns_##table,                        \
                                                                 VSP_I_COUNT(__VA_ARGS__)}

#define VSP_TABLE(table, ...)                                                                                          \
    VSP_HEADER;                                                                                                        \
    VSP_I_TABLE(table, __VA_ARGS__)
#define VSP_SCHEMA(table) (&vsp_i_schema_##table)

/* Every job has the table "events", of one row an event: IN(vsp_event, events). */
VSP_I_TABLE(vsp_event, (uint32_t, run), (uint32_t, block), (uint64_t, event), (int64_t, time));
/* What FILTER, COLUMN and EXACT_COLUMN declare. */
VSP_I_TABLE(vsp_verdict, (uint8_t, accept));
VSP_I_TABLE(vsp_number, (double, value));
VSP_I_TABLE(vsp_exact_number, (double, value), (float, rest));

/* A vsp_item for each item. */
#define VSP_I_FIELDS(kind, flags, name, schema, detail, help, type, count, step, function)                             \
    {kind, flags, name, schema, detail, help, (vsp_type)(type), count, step, (void (*)(void))(function), NULL},
#define VSP_I_ENTRY(kind, name, detail, count, step, function)                                                         \
    VSP_I_FIELDS(kind, 0, name, NULL, detail, NULL, 0, count, step, function)
#define VSP_I_SETUP(function) (1 ? (function) : (vsp_setup_function)NULL)
#define VSP_I_DESCRIBE_TABLE(access, table, name, kind, flags, rows)                                                   \
    VSP_I_FIELDS(kind, flags, #name, VSP_SCHEMA(table), #rows, NULL, 0, 0, NULL, NULL)
#define VSP_I_DESCRIBE_LIST(table, name) VSP_I_DESCRIBE_TABLE(, table, name, VSP_ITEM_INPUT, VSP_ITEM_IS_LIST, )
#define VSP_I_DESCRIBE_WHOLE(table, name, flags) VSP_I_DESCRIBE_TABLE(, table, name, VSP_ITEM_CONDITION, flags, )
#define VSP_I_DESCRIBE_OBJECT(type, name)                                                                              \
    VSP_I_FIELDS(VSP_ITEM_CONDITION, VSP_ITEM_IS_OBJECT, #name, NULL, #type, NULL, 0, 0, NULL, NULL)
#define VSP_I_DESCRIBE_NEW_OBJECT(type, name, destroy)                                                                 \
    VSP_I_FIELDS(VSP_ITEM_SIZED, VSP_ITEM_IS_OBJECT, #name, NULL, #type, NULL, 0, 0, NULL, destroy)
#define VSP_I_DESCRIBE_EMITTED(table, flags, name, over, ...)                                                          \
    VSP_I_DESCRIBE_TABLE(, table, name, VSP_ITEM_EMITTED, flags, over)
#define VSP_I_DESCRIBE_VALUE(type, code, target, name, fallback, help, ...)                                            \
    VSP_I_FIELDS(VSP_ITEM_PARAM, 0, #name, NULL, #fallback, help, code, 0, NULL, NULL)
#define VSP_I_DESCRIBE_VALUES(type, code, target, name, fallback, help, ...)                                           \
    VSP_I_FIELDS(VSP_ITEM_PARAM, VSP_ITEM_IS_LIST, #name, NULL, #fallback, help, code, 0, NULL, NULL)
#define VSP_I_DESCRIBE_LOCAL(type, name, length) VSP_I_ENTRY(VSP_ITEM_LOCAL, #name, #type, length, NULL, NULL)
#define VSP_I_DESCRIBE_EACH_OBJECT(type, name)                                                                         \
    VSP_I_FIELDS(VSP_ITEM_INPUT, VSP_ITEM_IS_OBJECT, #name, NULL, #type, NULL, 0, 0, NULL, NULL)
#define VSP_I_DESCRIBE_PARENT(table, name) VSP_I_DESCRIBE_TABLE(, table, name, VSP_ITEM_INPUT, VSP_ITEM_IS_PARENT, )
#define VSP_I_DESCRIBE_FOLD(table, name, rows)                                                                         \
    VSP_I_DESCRIBE_TABLE(, table, name, VSP_ITEM_SIZED, VSP_ITEM_IS_FOLD, rows)
#define VSP_I_DESCRIBE_STATE(type, name, size, create, destroy)                                                        \
    {VSP_ITEM_STATE,           0, #name, NULL, #type, NULL, (vsp_type)0, size, NULL, (void (*)(void))(create),         \
     (void (*)(void))(destroy)},
#define VSP_I_DESCRIBE_OTHER(...) __VA_ARGS__

/* The items of a source, a sink or a provider: `static const vsp_item items[] = VSP_ITEMS(PARAM(...), ...);` */
#define VSP_ITEMS(...)                                                                                                 \
    {VSP_I_EACH(VSP_I_APPLY, VSP_I_DESCRIBE, __VA_ARGS__) VSP_I_ENTRY(VSP_ITEM_END, NULL, NULL, 0, NULL, NULL)}

/* A local variable for each argument of a call. */
#define VSP_I_TAKE(type, name) type name = *(type *)*vsp_i_argument++;
#define VSP_I_LOAD_TABLE(access, table, name, ...) VSP_I_TAKE(vsp_i_##access##_##table, name)
#define VSP_I_LOAD_LIST(table, name) VSP_I_TAKE(vsp_i_list_##table, name)
#define VSP_I_LOAD_WHOLE(table, name, flags) VSP_I_TAKE(vsp_i_in_##table, name)
#define VSP_I_LOAD_OBJECT(type, name) const type *name = *(const type **)*vsp_i_argument++;
#define VSP_I_LOAD_NEW_OBJECT(type, name, destroy) type **name = (type **)*vsp_i_argument++;
#define VSP_I_LOAD_EMITTED(table, flags, name, ...) vsp_i_out_##table *name = (vsp_i_out_##table *)*vsp_i_argument++;
#define VSP_I_LOAD_VALUE(type, code, target, name, ...) VSP_I_TAKE(type, name)
#define VSP_I_LOAD_VALUES(type, code, target, name, ...) VSP_I_TAKE(vsp_i_values_##code, name)
#define VSP_I_LOAD_LOCAL(type, name, length) type name[length];
#define VSP_I_LOAD_EACH_OBJECT(type, name) const type **name = (const type **)*vsp_i_argument++;
#define VSP_I_LOAD_PARENT(table, name) VSP_I_TAKE(vsp_i_in_##table, name)
#define VSP_I_LOAD_FOLD(table, name, rows) VSP_I_TAKE(vsp_i_out_##table, name)
#define VSP_I_LOAD_STATE(type, name, ...) type *name = (type *)*vsp_i_argument++;
#define VSP_I_LOAD_OTHER(...)

/* Those variables as a batch's arguments. */
#define VSP_I_BATCH_TABLE(access, table, name, ...) , name
#define VSP_I_BATCH_LIST(table, name) , name
#define VSP_I_BATCH_WHOLE(table, name, flags) , name
#define VSP_I_BATCH_OBJECT(type, name) , name
#define VSP_I_BATCH_NEW_OBJECT(type, name, destroy) , name
#define VSP_I_BATCH_EMITTED(table, flags, name, ...) , *name
#define VSP_I_BATCH_VALUE(type, code, target, name, ...) , name
#define VSP_I_BATCH_VALUES(type, code, target, name, ...) , name
#define VSP_I_BATCH_LOCAL(type, name, length) , name
#define VSP_I_BATCH_EACH_OBJECT(type, name) , *name
#define VSP_I_BATCH_PARENT(table, name) , name
#define VSP_I_BATCH_FOLD(table, name, rows) , name
#define VSP_I_BATCH_STATE(type, name, ...) , name
#define VSP_I_BATCH_OTHER(...)

/* And as one event's. Vesper puts room for that event's views after the batch's views of a list. */
#define VSP_I_CUT(access, table, view)                                                                                 \
    vsp_i_slice_##access##_##table(view, vsp_i_single ? vsp_i_event : vsp_first(view, vsp_i_event),                    \
                                   vsp_i_single ? 1 : vsp_count(view, vsp_i_event))
#define VSP_I_EVENT_TABLE(access, table, name, ...) , VSP_I_CUT(access, table, name)
#define VSP_I_EVENT_LIST(table, name)                                                                                  \
    , __extension__({                                                                                                  \
        vsp_i_list_##table vsp_i_cut = {name.count, name.at + name.count};                                             \
        for (uint32_t vsp_i_n = 0; vsp_i_n < name.count; vsp_i_n++)                                                    \
            vsp_i_cut.at[vsp_i_n] = VSP_I_CUT(in, table, name.at[vsp_i_n]);                                            \
        vsp_i_cut;                                                                                                     \
    })
#define VSP_I_EVENT_EMITTED(table, flags, name, ...) , vsp_i_slice_out_##table(*name, name->vsp_i.emitter->rows, 0)
#define VSP_I_EVENT_WHOLE VSP_I_BATCH_WHOLE
#define VSP_I_EVENT_OBJECT VSP_I_BATCH_OBJECT
#define VSP_I_EVENT_NEW_OBJECT(type, name, destroy) , &name[vsp_i_event]
#define VSP_I_EVENT_EACH_OBJECT(type, name) , name[vsp_i_event]
#define VSP_I_EVENT_PARENT(table, name)                                                                                \
    , vsp_i_slice_in_##table(name, vsp_parent_rows(name, vsp_i_event).first, vsp_parent_rows(name, vsp_i_event).count)
#define VSP_I_EVENT_FOLD VSP_I_BATCH_FOLD
#define VSP_I_EVENT_STATE VSP_I_BATCH_STATE
#define VSP_I_EVENT_VALUE VSP_I_BATCH_VALUE
#define VSP_I_EVENT_VALUES VSP_I_BATCH_VALUES
#define VSP_I_EVENT_LOCAL VSP_I_BATCH_LOCAL
#define VSP_I_EVENT_OTHER(...)

#ifdef __cplusplus
#define VSP_I_GUARD(statement)                                                                                         \
    try {                                                                                                              \
        statement;                                                                                                     \
    } catch (const std::exception &vsp_i_exception) {                                                                  \
        vsp_i_fail(vsp_i_k.call, vsp_i_k.iteration, "%s", vsp_i_exception.what());                                     \
    } catch (...) {                                                                                                    \
        vsp_i_fail(vsp_i_k.call, vsp_i_k.iteration, "an exception was thrown");                                        \
    }
#define VSP_I_EFFECTS VSP_I_MAY_THROW, __start_vsp_marks, __stop_vsp_marks
#else
#define VSP_I_GUARD(statement) statement;
#define VSP_I_EFFECTS 0, __start_vsp_marks, __stop_vsp_marks
#endif

#define VSP_I_RUN_BATCH(step, ...)                                                                                     \
    VSP_I_GUARD(vsp_i_body_##step(vsp_i_k VSP_I_EACH(VSP_I_APPLY, VSP_I_BATCH, __VA_ARGS__)))
#define VSP_I_EVENT_LOOP(single, step, ...)                                                                            \
    for (size_t vsp_i_event = 0; vsp_i_event < vsp_i_k.events && !vsp_i_call->failed; vsp_i_event++) {                 \
        VSP_I_UNUSED const bool vsp_i_single = single;                                                                 \
        if (!(single) && vsp_i_active && vsp_i_active[vsp_i_event] != vsp_i_call->round)                               \
            continue;                                                                                                  \
        __atomic_store_n(vsp_i_place, (uint32_t)vsp_i_event, __ATOMIC_RELAXED);                                        \
        vsp_i_k.iteration = (uint32_t)vsp_i_event;                                                                     \
        if (!(single) && vsp_i_is_followed)                                                                            \
            vsp_i_call->around(vsp_i_call, false);                                                                     \
        VSP_I_GUARD(vsp_i_body_##step(vsp_i_k VSP_I_EACH(VSP_I_APPLY, VSP_I_EVENT, __VA_ARGS__)))                      \
        if (!(single) && vsp_i_is_followed)                                                                            \
            vsp_i_call->around(vsp_i_call, true);                                                                      \
    }
/* Where each table has one row an event, the compiler can drop the function's own loops. */
#define VSP_I_RUN_EVENTS(step, ...)                                                                                    \
    const uint32_t *vsp_i_active = vsp_i_call->active;                                                                 \
    uint32_t *vsp_i_place = vsp_i_call->at;                                                                            \
    const bool vsp_i_is_followed = vsp_i_call->around != NULL;                                                         \
    if (vsp_i_call->single) {                                                                                          \
        VSP_I_EVENT_LOOP(true, step, __VA_ARGS__)                                                                      \
    } else {                                                                                                           \
        VSP_I_EVENT_LOOP(false, step, __VA_ARGS__)                                                                     \
    }

#define VSP_I_ENTRY_POINT(function, attributes, run, step, ...)                                                        \
    attributes static void function(vsp_call *vsp_i_call)                                                              \
    {                                                                                                                  \
        vsp_i_kernel vsp_i_k = {vsp_i_call, vsp_i_call->events, 0};                                                    \
        VSP_I_UNUSED void *const *vsp_i_argument = vsp_i_call->arguments;                                              \
        VSP_I_EACH(VSP_I_APPLY, VSP_I_LOAD, __VA_ARGS__)                                                               \
        run(step, __VA_ARGS__)                                                                                         \
    }

/* Fused multiply-adds would round differently from one machine to the next. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#define VSP_I_EXACT
#else
#define VSP_I_EXACT __attribute__((optimize("fp-contract=off")))
#endif

/* So would these options, which devices don't get. */
#if defined __FAST_MATH__ || defined __ASSOCIATIVE_MATH__ || defined __RECIPROCAL_MATH__ || __FINITE_MATH_ONLY__ + 0
#define VSP_I_NEEDS_EXACT_MATHS _Pragma("GCC error \"With -Ofast or -ffast-math a kernel would differ from devices.\"")
#else
#define VSP_I_NEEDS_EXACT_MATHS
#endif

#ifdef __x86_64__
#define VSP_I_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt"))) VSP_I_EXACT
#define VSP_I_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,bmi,bmi2,popcnt"))) VSP_I_EXACT
#define VSP_I_VECTOR_ENTRY_POINTS(step, ...)                                                                           \
    VSP_I_ENTRY_POINT(vsp_i_avx2_##step, VSP_I_AVX2, VSP_I_RUN_BATCH, step, __VA_ARGS__)                               \
    VSP_I_ENTRY_POINT(vsp_i_avx512_##step, VSP_I_AVX512, VSP_I_RUN_BATCH, step, __VA_ARGS__)
#define VSP_I_VECTOR_NAMES(step) vsp_i_avx2_##step, vsp_i_avx512_##step
#else
#define VSP_I_VECTOR_ENTRY_POINTS(step, ...)
#define VSP_I_VECTOR_NAMES(step) NULL, NULL
#endif

#define VSP_I_BATCH_STEP(step, kind, ...)                                                                              \
    VSP_HEADER;                                                                                                        \
    VSP_I_INLINE VSP_I_BODY(step, __VA_ARGS__);                                                                        \
    VSP_I_ENTRY_POINT(vsp_i_run_##step, VSP_I_EXACT, VSP_I_RUN_BATCH, step, __VA_ARGS__)                               \
    VSP_I_VECTOR_ENTRY_POINTS(step, __VA_ARGS__)                                                                       \
    static const vsp_item vsp_i_items_##step[] = VSP_ITEMS(__VA_ARGS__);                                               \
    VSP_I_UNUSED static const vsp_step vsp_i_step_##step = {sizeof(vsp_step),                                          \
                                                            #step,                                                     \
                                                            kind,                                                      \
                                                            vsp_i_items_##step,                                        \
                                                            {vsp_i_run_##step, VSP_I_VECTOR_NAMES(step)},              \
                                                            VSP_I_EFFECTS}

#define VSP_STEP(step, ...)                                                                                            \
    VSP_I_NEEDS_EXACT_MATHS VSP_I_SWITCH_MATHS VSP_I_BATCH_STEP(step, VSP_STEP_PORTABLE, __VA_ARGS__);                 \
    VSP_I_INLINE VSP_I_BODY(step, __VA_ARGS__)

#define VSP_CPU_STEP(step, ...)                                                                                        \
    VSP_I_BATCH_STEP(step, VSP_STEP_CPU, __VA_ARGS__);                                                                 \
    VSP_I_INLINE VSP_I_BODY(step, __VA_ARGS__)

#define VSP_FACTORY(name, ...)                                                                                         \
    VSP_HEADER;                                                                                                        \
    VSP_I_EMBED(__BASE_FILE__);                                                                                        \
    static const vsp_item vsp_i_factory_items_##name[] = VSP_ITEMS(__VA_ARGS__);                                       \
    static const vsp_factory_type vsp_i_factory_##name = {                                                             \
        sizeof(vsp_factory_type), #name,      vsp_i_factory_items_##name, __BASE_FILE__, __start_vsp_sources,          \
        __stop_vsp_sources,       VSP_I_BUILD};                                                                        \
    VSP_REGISTER(VSP_KIND_FACTORY, vsp_i_factory_##name)

#define VSP_KERNEL(name, ...)                                                                                          \
    VSP_I_NEEDS_EXACT_MATHS VSP_I_SWITCH_MATHS VSP_I_BATCH_STEP(name, VSP_STEP_PORTABLE, __VA_ARGS__);                 \
    VSP_FACTORY(name, STEP(name));                                                                                     \
    VSP_I_INLINE VSP_I_BODY(name, __VA_ARGS__)

#define VSP_HOST_FACTORY(name, ...)                                                                                    \
    VSP_I_INLINE VSP_I_BODY(name, __VA_ARGS__);                                                                        \
    VSP_I_ENTRY_POINT(vsp_i_run_##name, VSP_I_EXACT, VSP_I_RUN_EVENTS, name, __VA_ARGS__)                              \
    static const vsp_item vsp_i_items_##name[] = VSP_ITEMS(__VA_ARGS__);                                               \
    static const vsp_step vsp_i_step_##name = {sizeof(vsp_step),                                                       \
                                               #name,                                                                  \
                                               VSP_STEP_PER_EVENT,                                                     \
                                               vsp_i_items_##name,                                                     \
                                               {vsp_i_run_##name, NULL, NULL},                                         \
                                               VSP_I_EFFECTS};                                                         \
    VSP_FACTORY(name, STEP(name));                                                                                     \
    VSP_I_INLINE VSP_I_BODY(name, __VA_ARGS__)

#define VSP_PACK(type, object, table, rows) VSP_HOST_FACTORY(pack_##type, IN_OBJECT(type, object), EMIT(table, rows))
#define VSP_UNPACK(type, object, destroy, table, rows)                                                                 \
    VSP_HOST_FACTORY(unpack_##type, IN(table, rows), OUT_OBJECT(type, object, destroy))

#endif
