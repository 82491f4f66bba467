/* The kernel language on the CPU. docs/kernels.md is its manual. */
#ifndef VESPER_KERNEL_H
#define VESPER_KERNEL_H

#include <vesper/command.h>
#include <vesper/items.h>
#include <vesper/maths.h>

#define VSP_GLOBAL /* qualifies a pointer into a table */
#define VSP_LOCAL  /* qualifies a pointer into a team's memory */
#define VSP_I_RESTRICT __restrict
#define VSP_I_INLINE static inline __attribute__((always_inline))

/* A task has one thread on the CPU. `volatile` only keeps the vectoriser away. Each returns the old value. */
#define VSP_I_ATOMIC(pointer, value, result)                                                                           \
    __extension__({                                                                                                    \
        volatile __typeof__(*(pointer)) *vsp_i_at = (pointer);                                                         \
        __typeof__(*(pointer) + 0) vsp_i_old = *vsp_i_at, vsp_i_new = (value);                                         \
        *vsp_i_at = (result);                                                                                          \
        vsp_i_old;                                                                                                     \
    })
#define VSP_I_PLAIN_ADD(pointer, value) VSP_I_ATOMIC(pointer, value, vsp_i_old + vsp_i_new)
#define VSP_I_SET_ONCE(pointer, value) VSP_I_ATOMIC(pointer, value, vsp_i_old ? vsp_i_old : vsp_i_new)
#define VSP_I_SPILL(cell, bits) vsp_i_spill(cell, bits)
#define vsp_atomic_add(pointer, value)                                                                                 \
    __extension__({                                                                                                    \
        volatile __typeof__(*(pointer)) *vsp_i_at = (pointer);                                                         \
        __typeof__((value) + 0) vsp_i_given = (value);                                                                 \
        __typeof__(*(pointer) + 0) vsp_i_old = *vsp_i_at, vsp_i_new = vsp_i_given;                                     \
        if (VSP_I_IS_WIDE(__typeof__(vsp_i_old))) {                                                                    \
            *vsp_i_at = (__typeof__(vsp_i_old))((uint64_t)vsp_i_old + (uint64_t)vsp_i_new);                            \
            VSP_I_CARRY(__typeof__(vsp_i_old), vsp_i_at, vsp_i_old, vsp_i_given);                                      \
        } else {                                                                                                       \
            *vsp_i_at = vsp_i_old + vsp_i_new;                                                                         \
        }                                                                                                              \
        vsp_i_old;                                                                                                     \
    })
#define vsp_atomic_min(pointer, value) VSP_I_ATOMIC(pointer, value, vsp_min(vsp_i_old, vsp_i_new))
#define vsp_atomic_max(pointer, value) VSP_I_ATOMIC(pointer, value, vsp_max(vsp_i_old, vsp_i_new))
#define vsp_atomic_and(pointer, value) VSP_I_ATOMIC(pointer, value, (vsp_i_old & vsp_i_new))
#define vsp_atomic_or(pointer, value) VSP_I_ATOMIC(pointer, value, vsp_i_old | vsp_i_new)
#define vsp_atomic_xor(pointer, value) VSP_I_ATOMIC(pointer, value, vsp_i_old ^ vsp_i_new)

#include <vesper/portable.h>
#include <vesper/random.h>

VSP_I_VALUES(vsp_text, VSP_TEXT);
VSP_I_VALUES(vsp_path, VSP_PATH);

typedef struct vsp_i_kernel {
    vsp_call *call;
    uint32_t events, iteration;
} vsp_i_kernel;

/* Tells the plan that the function may have that effect. In C++ the assembler writes the mark, without the function's
 * name, since GCC ignores the section of a variable in a template or a generic lambda. */
#ifdef __cplusplus
#define VSP_I_MARK(effect)                                                                                             \
    __extension__(                                                                                                     \
        { __asm__(".pushsection vsp_marks, \"aw\"\n.balign 8\n.dc.a 0, " VSP_I_STRING(effect) "\n.popsection"); })
#else
#define VSP_I_MARK(effect)                                                                                             \
    __extension__({                                                                                                    \
        static vsp_i_mark vsp_i_here __attribute__((used, section("vsp_marks"), aligned(8))) = {__func__, effect};     \
    })
#endif

/* Rows mostly ask in order, so the last answer and the one after it are tried first. */
VSP_I_INLINE uint32_t vsp_i_event_of(vsp_view *view, uint32_t row)
{
    const uint32_t *offsets = view->offsets;
    uint32_t event = view->hint;

    if (row < offsets[event])
        event = vsp_i_search(offsets, 0, event, row);
    else if (row >= offsets[event + 1])
        event = row < offsets[event + 2] ? event + 1 : vsp_i_search(offsets, event + 2, view->events, row);
    return view->hint = event;
}
#define vsp_event_of(table, row) vsp_i_event_of(&(table).vsp_i, row)

/* A loop runs over ranges of events, of which there is one except in a repeat or after a failure. The inner loop
 * stays plain, so the compiler can vectorise it. */
typedef struct vsp_i_events {
    uint32_t first, end;
} vsp_i_events;

VSP_I_INLINE vsp_i_events vsp_i_next_events(const vsp_call *call, uint32_t from, uint32_t apart)
{
    vsp_i_events range = {from, call->events};

    if (call->active && !apart) {
        while (range.first < call->events && call->active[range.first] != call->round)
            range.first++;
        for (range.end = range.first; range.end < call->events && call->active[range.end] == call->round;)
            range.end++;
    }
    return range;
}

#define VSP_I_LOOP(i, apart, from, to)                                                                                 \
    for (vsp_i_events vsp_i_s = vsp_i_next_events(vsp_i_k.call, 0, apart); vsp_i_s.first < vsp_i_s.end;                \
         vsp_i_s = vsp_i_next_events(vsp_i_k.call, vsp_i_s.end, apart))                                                \
        for (uint32_t i = (from), vsp_i_end_##i = (to); vsp_i_k.iteration = i, i < vsp_i_end_##i; i++)

/* A condition is one event however many the batch has. */
#define VSP_FOR_ROWS(i, table)                                                                                         \
    VSP_I_LOOP(i, (table).vsp_i.apart, vsp_i_s.first ? vsp_first(table, vsp_i_s.first) : 0,                            \
               vsp_i_s.end < vsp_i_k.events ? vsp_first(table, vsp_i_s.end) : (table).rows)
#define VSP_FOR_EVENTS(event) VSP_I_LOOP(event, 0, vsp_i_s.first, vsp_i_s.end)
#define VSP_FOR_GROUPS(group, groups) VSP_FOR_ROWS(group, groups)
#define VSP_TEAM_FOR(i, range) VSP_FOR_RANGE(i, range)

VSP_I_INLINE void vsp_i_again(vsp_call *call, uint32_t event)
{
    if (call->asked)
        call->asked[event] = call->asked[call->events] = call->round + 1;
}
#define vsp_again(event) vsp_i_again(vsp_i_k.call, event)
#define vsp_round() (vsp_i_k.call->round)
#define vsp_fail(event, message) (VSP_I_MARK(VSP_I_MAY_FAIL), vsp_i_fail(vsp_i_k.call, event, "%s", "" message))

VSP_I_INLINE uint32_t vsp_i_seek(vsp_emitter *emitter, uint32_t iteration)
{
    emitter->disordered |= iteration < emitter->last;
    emitter->last = iteration;
    while (iteration >= emitter->limit) {
        if (emitter->event + 1 == emitter->events) {
            emitter->disordered = 1;
            break;
        }
        emitter->offsets[++emitter->event] = emitter->rows;
        emitter->limit = emitter->over ? emitter->over[emitter->event + 1] : emitter->event + 1;
    }
    return emitter->rows;
}

/* When memory has run out the task has failed, and rows go to a spare one past the capacity. */
VSP_I_INLINE uint32_t vsp_i_emit(vsp_emitter *emitter, uint32_t iteration)
{
    uint32_t row = vsp_i_seek(emitter, iteration);
    emitter->rows = row + (row < emitter->capacity);
    return row;
}

/* Growing works on a copy of the view, so that the view itself can stay in registers. */
#define VSP_I_ROOM(table, n) ((size_t)(n) <= (table).vsp_i.emitter->capacity - (table).vsp_i.emitter->rows)
#define VSP_I_GROW(table, n)                                                                                           \
    if (__builtin_expect(!VSP_I_ROOM(table, n), 0)) {                                                                  \
        __typeof__(table) vsp_i_grown = (table);                                                                       \
        vsp_i_grow((table).vsp_i.emitter, &vsp_i_grown, n);                                                            \
        (table) = vsp_i_grown;                                                                                         \
    }

/* Declares `row`, a new row of an emitted table. */
#define VSP_EMIT(row, table)                                                                                           \
    VSP_I_GROW(table, 1)                                                                                               \
    const uint32_t row = vsp_i_emit((table).vsp_i.emitter, vsp_i_k.iteration) - (table).vsp_i.base

/* The rest is for host factories and CPU steps only. */

/* Declares `first`, the first of `n` rows that may be written, or VSP_NONE if memory ran out and the task has failed.
 * vsp_commit() then emits the leading `n` of them. */
#define VSP_RESERVE(first, table, n)                                                                                   \
    VSP_I_GROW(table, n)                                                                                               \
    const uint32_t first =                                                                                             \
        VSP_I_ROOM(table, n) ? vsp_i_seek((table).vsp_i.emitter, vsp_i_k.iteration) - (table).vsp_i.base : VSP_NONE
#define vsp_commit(table, n) ((void)((table).vsp_i.emitter->rows += (uint32_t)(n)))

/* Fails the event in hand, with a message as for printf. The function goes on until it returns. */
#define vsp_fail_here(...) (VSP_I_MARK(VSP_I_MAY_FAIL), vsp_i_fail(vsp_i_k.call, vsp_i_k.iteration, __VA_ARGS__))
#define vsp_keep_text(chars) vsp_i_keep_text(vsp_i_k.call, chars)
/* Uninitialised memory, aligned to 64 bytes, until the task ends. NULL if there is none, and the task has failed. */
#define vsp_temporary(size) vsp_i_temporary(vsp_i_k.call, size)
#define vsp_state() (vsp_i_k.call->state)
/* A user event, for the caller to complete and release from any thread. Until then the task holds no worker and hasn't
 * ended: its inputs and outputs stay valid, though not its scratch. Failing it fails the event in hand. NULL if the
 * factory emits rows or has several steps, and the task has failed. */
#define vsp_defer() (VSP_I_MARK(VSP_I_MAY_DEFER), vsp_i_defer(vsp_i_k.call, vsp_i_k.iteration))

#endif
