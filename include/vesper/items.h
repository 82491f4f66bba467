/* The part of declare.h that the host's compiler and the devices' compilers share: the spelling of columns and items,
 * and the C types that they become. docs/factories.md describes each item. */
#ifndef VESPER_ITEMS_H
#define VESPER_ITEMS_H

#include <vesper/each.h>

/* A column is (type, name) or (type, name, length). Each type gives its C type, its code and its target. */
#define VSP_I_TYPE_int8_t int8_t, VSP_INT8, NULL
#define VSP_I_TYPE_uint8_t uint8_t, VSP_UINT8, NULL
#define VSP_I_TYPE_int16_t int16_t, VSP_INT16, NULL
#define VSP_I_TYPE_uint16_t uint16_t, VSP_UINT16, NULL
#define VSP_I_TYPE_int32_t int32_t, VSP_INT32, NULL
#define VSP_I_TYPE_int int32_t, VSP_INT32, NULL
#define VSP_I_TYPE_uint32_t uint32_t, VSP_UINT32, NULL
#define VSP_I_TYPE_unsigned uint32_t, VSP_UINT32, NULL
#define VSP_I_TYPE_int64_t int64_t, VSP_INT64, NULL
#define VSP_I_TYPE_uint64_t uint64_t, VSP_UINT64, NULL
#define VSP_I_TYPE_float float, VSP_FLOAT, NULL
#define VSP_I_TYPE_double double, VSP_DOUBLE, NULL
#define VSP_I_TYPE_bool bool, VSP_BOOL, NULL
#define VSP_I_TYPE__Bool bool, VSP_BOOL, NULL
#define VSP_I_TYPE_vsp_text vsp_text, VSP_TEXT, NULL
#define VSP_I_TYPE_vsp_path vsp_path, VSP_PATH, NULL
#define VSP_I_TYPE_vsp_sum vsp_sum, VSP_SUM, NULL
#define VSP_I_TYPE_vsp_compact_sum vsp_compact_sum, VSP_COMPACT_SUM, NULL
#define VSP_I_TYPE_vsp_exact vsp_exact, VSP_EXACT, NULL
#define VSP_I_TYPE_REF(table) uint32_t, VSP_REFERENCE, #table
#define VSP_I_TYPE_RANGE(table) vsp_range, VSP_RANGE, #table

/* Calls op_2 or op_3 with (x, C type, code, target, name[, length]). */
#define VSP_I_COLUMN(op, x, column) VSP_I_COLUMN_(VSP_I_JOIN(op, VSP_I_COUNT column), x, VSP_I_TYPED column)
#define VSP_I_TYPED(type, ...) VSP_I_TYPE_##type, __VA_ARGS__
#define VSP_I_COLUMN_(op, ...) op(__VA_ARGS__)

#define VSP_I_MEMBER(qualifier, column) VSP_I_COLUMN(VSP_I_MEMBER_, qualifier, column)
#define VSP_I_MEMBER_2(qualifier, type, code, target, name) VSP_GLOBAL qualifier type *VSP_I_RESTRICT name;
#define VSP_I_MEMBER_3(qualifier, type, code, target, name, length)                                                    \
    VSP_GLOBAL qualifier type(*VSP_I_RESTRICT name)[length];

/* The types of a table's views, for the parameters of helper functions. */
#define VSP_IN(table) vsp_i_in_##table
#define VSP_OUT(table) vsp_i_out_##table

#define VSP_I_VIEWS(table, ...)                                                                                        \
    typedef struct {                                                                                                   \
        uint32_t rows;                                                                                                 \
        vsp_view vsp_i;                                                                                                \
        VSP_I_EACH(VSP_I_MEMBER, const, __VA_ARGS__)                                                                   \
    } vsp_i_in_##table;                                                                                                \
    typedef struct {                                                                                                   \
        uint32_t rows;                                                                                                 \
        vsp_view vsp_i;                                                                                                \
        VSP_I_EACH(VSP_I_MEMBER, , __VA_ARGS__)                                                                        \
    } vsp_i_out_##table;                                                                                               \
    typedef struct {                                                                                                   \
        uint32_t count;                                                                                                \
        vsp_i_in_##table *at;                                                                                          \
    } vsp_i_list_##table

#define VSP_I_VALUES(type, code)                                                                                       \
    typedef struct {                                                                                                   \
        uint32_t count;                                                                                                \
        VSP_GLOBAL const type *at;                                                                                     \
    } vsp_i_values_##code

/* Each item becomes a category and its fields. Pasting keeps IN, PARAM and the rest out of the global names. */
#define VSP_I_ITEM_IN(table, name) TABLE, in, table, name, VSP_ITEM_INPUT, 0,
#define VSP_I_ITEM_OPTIONAL_IN(table, name) TABLE, in, table, name, VSP_ITEM_INPUT, VSP_ITEM_IS_OPTIONAL,
#define VSP_I_ITEM_IN_LIST(table, name) LIST, table, name
#define VSP_I_ITEM_IN_OBJECT(type, name) EACH_OBJECT, type, name
#define VSP_I_ITEM_COLUMN(name) TABLE, in, vsp_number, name, VSP_ITEM_INPUT, VSP_ITEM_IS_COLUMN,
#define VSP_I_ITEM_OPTIONAL_COLUMN(name)                                                                               \
    TABLE, in, vsp_number, name, VSP_ITEM_INPUT, VSP_ITEM_IS_COLUMN | VSP_ITEM_IS_OPTIONAL,
#define VSP_I_ITEM_EXACT_COLUMN(name) TABLE, in, vsp_exact_number, name, VSP_ITEM_INPUT, VSP_ITEM_IS_COLUMN,
#define VSP_I_ITEM_OPTIONAL_EXACT_COLUMN(name)                                                                         \
    TABLE, in, vsp_exact_number, name, VSP_ITEM_INPUT, VSP_ITEM_IS_COLUMN | VSP_ITEM_IS_OPTIONAL,
#define VSP_I_ITEM_OPTIONAL_COLUMNS(name)                                                                              \
    TABLE, in, vsp_number, name, VSP_ITEM_INPUT, VSP_ITEM_IS_COLUMN | VSP_ITEM_IS_OPTIONAL | VSP_ITEM_IS_SEVERAL,
#define VSP_I_ITEM_VERDICTS(name) LIST, vsp_verdict, name
#define VSP_I_ITEM_PARENT(table, name) PARENT, table, name
#define VSP_I_ITEM_RANDOM(name) TABLE, in, vsp_event, name, VSP_ITEM_INPUT, VSP_ITEM_IS_RANDOM,
#define VSP_I_ITEM_CONDITION(table, name) WHOLE, table, name, 0
#define VSP_I_ITEM_OPTIONAL_CONDITION(table, name) WHOLE, table, name, VSP_ITEM_IS_OPTIONAL
#define VSP_I_ITEM_CONDITION_OBJECT(type, name) OBJECT, type, name
#define VSP_I_ITEM_OUT(table, name, rows) TABLE, out, table, name, VSP_ITEM_SIZED, 0, rows
#define VSP_I_ITEM_OUT_LIKE(table, name, other) TABLE, out, table, name, VSP_ITEM_SIZED, 0, other
#define VSP_I_ITEM_OUT_EVENT(table, name) TABLE, out, table, name, VSP_ITEM_SIZED, 0, 1
#define VSP_I_ITEM_OUT_OBJECT(type, name, destroy) NEW_OBJECT, type, name, destroy
#define VSP_I_ITEM_SCRATCH(table, name, rows) TABLE, out, table, name, VSP_ITEM_SIZED, VSP_ITEM_IS_SCRATCH, rows
#define VSP_I_ITEM_UPDATE(table, name) TABLE, out, table, name, VSP_ITEM_UPDATE, 0,
#define VSP_I_ITEM_EMIT(table, ...) EMITTED, table, 0, __VA_ARGS__, events,
#define VSP_I_ITEM_SCRATCH_EMIT(table, ...) EMITTED, table, VSP_ITEM_IS_SCRATCH, __VA_ARGS__, events,
#define VSP_I_ITEM_FILTER(name) TABLE, out, vsp_verdict, name, VSP_ITEM_SIZED, VSP_ITEM_IS_FILTER, 1
#define VSP_I_ITEM_UNFOLD(table, ...) EMITTED, table, VSP_ITEM_IS_UNFOLD, __VA_ARGS__, events,
#define VSP_I_ITEM_FOLD(table, name, rows) FOLD, table, name, rows
#define VSP_I_ITEM_STATE(...) VSP_I_JOIN(VSP_I_STATE_, VSP_I_COUNT(__VA_ARGS__))(__VA_ARGS__)
#define VSP_I_STATE_2(type, name) STATE, type, name, sizeof(type), NULL, NULL
#define VSP_I_STATE_4(type, name, create, destroy) STATE, type, name, 0, create, destroy
#define VSP_I_ITEM_PARAM(type, name, ...) VALUE, VSP_I_TYPE_##type, name, __VA_ARGS__, NULL,
#define VSP_I_ITEM_PARAM_LIST(type, name, ...) VALUES, VSP_I_TYPE_##type, name, __VA_ARGS__, NULL,
#define VSP_I_ITEM_LOCAL(type, name, length) LOCAL, type, name, length
#define VSP_I_ITEM_TEAM(size) OTHER, VSP_I_ENTRY(VSP_ITEM_TEAM, NULL, NULL, size, NULL, NULL)
#define VSP_I_ITEM_HELP(text) OTHER, VSP_I_ENTRY(VSP_ITEM_HELP, NULL, text, 0, NULL, NULL)
#define VSP_I_ITEM_SETUP(function) OTHER, VSP_I_ENTRY(VSP_ITEM_SETUP, NULL, NULL, 0, NULL, VSP_I_SETUP(function))
#define VSP_I_ITEM_STEP(step) OTHER, VSP_I_STEP_ENTRY(step)
#define VSP_I_ITEM_REPEAT(limit, ...)                                                                                  \
    OTHER, VSP_I_ENTRY(VSP_ITEM_REPEAT, NULL, #limit, 0, NULL, NULL) VSP_I_INNER(VSP_I_STEP_ENTRY, __VA_ARGS__)        \
               VSP_I_ENTRY(VSP_ITEM_END_REPEAT, NULL, NULL, 0, NULL, NULL)
#define VSP_I_ITEM_ZERO(table) VSP_I_LIBRARY("ZERO", table)
#define VSP_I_ITEM_SCAN(from, to) VSP_I_LIBRARY("SCAN", from, to)
#define VSP_I_ITEM_SUM(from, to) VSP_I_LIBRARY("SUM", from, to)
#define VSP_I_ITEM_COMPACT(flag, to) VSP_I_LIBRARY("COMPACT", flag, to)
#define VSP_I_ITEM_GROUP(key, to) VSP_I_LIBRARY("GROUP", key, to)
#define VSP_I_ITEM_SORT(key, to) VSP_I_LIBRARY("SORT", key, to)
#define VSP_I_ITEM_BIN(key, to, bins) VSP_I_LIBRARY("BIN", key, to, bins)
#define VSP_I_ITEM_NATIVE_CPU(step) OTHER, VSP_I_ENTRY(VSP_ITEM_CPU, NULL, NULL, 0, &vsp_i_step_##step, NULL)
#define VSP_I_ITEM_NATIVE_CUDA(function) OTHER, VSP_I_ENTRY(VSP_ITEM_NATIVE, "cuda", NULL, 0, NULL, function)
#define VSP_I_ITEM_NATIVE_OPENCL(function) OTHER, VSP_I_ENTRY(VSP_ITEM_NATIVE, "opencl", NULL, 0, NULL, function)
#define VSP_I_ITEM_STARPU_CODELET(codelet) OTHER, VSP_I_ENTRY(VSP_ITEM_CODELET, NULL, NULL, 0, NULL, &(codelet))
#define VSP_I_ITEM_NEEDS(text) OTHER, VSP_I_ENTRY(VSP_ITEM_NEEDS, NULL, text, 0, NULL, NULL)
#define VSP_I_ITEM_SERIAL OTHER, VSP_I_ENTRY(VSP_ITEM_SERIAL, NULL, NULL, 0, NULL, NULL)
#define VSP_I_ITEM_ORDERED OTHER, VSP_I_ENTRY(VSP_ITEM_SERIAL, NULL, NULL, 1, NULL, NULL)
#define VSP_I_ITEM_RESOURCE(text) OTHER, VSP_I_ENTRY(VSP_ITEM_RESOURCE, NULL, text, 0, NULL, NULL)
#define VSP_I_ITEM_BEGIN_JOB(function) VSP_I_CALL(VSP_ITEM_BEGIN_CALL, VSP_LEVEL_JOB, function)
#define VSP_I_ITEM_BEGIN_RUN(function) VSP_I_CALL(VSP_ITEM_BEGIN_CALL, VSP_LEVEL_RUN, function)
#define VSP_I_ITEM_BEGIN_BLOCK(function) VSP_I_CALL(VSP_ITEM_BEGIN_CALL, VSP_LEVEL_BLOCK, function)
#define VSP_I_ITEM_END_BLOCK(function) VSP_I_CALL(VSP_ITEM_END_CALL, VSP_LEVEL_BLOCK, function)
#define VSP_I_ITEM_END_RUN(function) VSP_I_CALL(VSP_ITEM_END_CALL, VSP_LEVEL_RUN, function)
#define VSP_I_ITEM_END_JOB(function) VSP_I_CALL(VSP_ITEM_END_CALL, VSP_LEVEL_JOB, function)
#define VSP_I_ITEM_SAVE(function)                                                                                      \
    OTHER, VSP_I_ENTRY(VSP_ITEM_SAVE, NULL, NULL, 0, NULL, (1 ? (function) : (vsp_state_function)NULL))
#define VSP_I_ITEM_LOAD(function)                                                                                      \
    OTHER, VSP_I_ENTRY(VSP_ITEM_LOAD, NULL, NULL, 0, NULL, (1 ? (function) : (vsp_state_function)NULL))
#define VSP_I_ITEM_PREPARE(type) OTHER, VSP_I_ENTRY(VSP_ITEM_PREPARE, NULL, NULL, 0, NULL, &vsp_i_factory_##type)
#define VSP_I_ITEM_FINISH(type) OTHER, VSP_I_ENTRY(VSP_ITEM_FINISH, NULL, NULL, 0, NULL, &vsp_i_factory_##type)

#define VSP_I_CALL(kind, level, function)                                                                              \
    OTHER, VSP_I_ENTRY(kind, NULL, NULL, level, NULL, (1 ? (function) : (vsp_boundary_function)NULL))
#define VSP_I_LIBRARY(name, ...) OTHER, VSP_I_ENTRY(VSP_ITEM_LIBRARY, name, #__VA_ARGS__, 0, NULL, NULL)
#define VSP_I_STEP_ENTRY(step) VSP_I_ENTRY(VSP_ITEM_STEP, NULL, NULL, 0, &vsp_i_step_##step, NULL)

/* Calls op_CATEGORY with an item's fields. */
#define VSP_I_APPLY(op, item) VSP_I_APPLY_(op, VSP_I_ITEM_##item)
#define VSP_I_APPLY_(op, ...) VSP_I_APPLY__(op, __VA_ARGS__)
#define VSP_I_APPLY__(op, category, ...) op##_##category(__VA_ARGS__)

#define VSP_I_UNUSED __attribute__((unused))
#define VSP_I_FORMAL_TABLE(access, table, name, ...) , VSP_I_UNUSED vsp_i_##access##_##table name
#define VSP_I_FORMAL_LIST(table, name) , VSP_I_UNUSED vsp_i_list_##table name
#define VSP_I_FORMAL_WHOLE(table, name, flags) , VSP_I_UNUSED vsp_i_in_##table name
#define VSP_I_FORMAL_OBJECT(type, name) , VSP_I_UNUSED const type *name
#define VSP_I_FORMAL_NEW_OBJECT(type, name, destroy) , VSP_I_UNUSED type **name
#define VSP_I_FORMAL_EMITTED(table, flags, name, ...) , VSP_I_UNUSED vsp_i_out_##table name
#define VSP_I_FORMAL_VALUE(type, code, target, name, ...) , VSP_I_UNUSED type name
#define VSP_I_FORMAL_VALUES(type, code, target, name, ...) , VSP_I_UNUSED vsp_i_values_##code name
#define VSP_I_FORMAL_LOCAL(type, name, length) , VSP_I_UNUSED VSP_LOCAL type *name
#define VSP_I_FORMAL_EACH_OBJECT VSP_I_FORMAL_OBJECT
#define VSP_I_FORMAL_PARENT(table, name) , VSP_I_UNUSED vsp_i_in_##table name
#define VSP_I_FORMAL_FOLD(table, name, rows) , VSP_I_UNUSED vsp_i_out_##table name
#define VSP_I_FORMAL_STATE(type, name, ...) , VSP_I_UNUSED type *name
#define VSP_I_FORMAL_OTHER(...)

#define VSP_I_BODY(step, ...)                                                                                          \
    void vsp_i_body_##step(VSP_I_UNUSED vsp_i_kernel vsp_i_k VSP_I_EACH(VSP_I_APPLY, VSP_I_FORMAL, __VA_ARGS__))

#endif
