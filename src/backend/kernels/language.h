/* The kernel language on a device: the counterpart of vesper/kernel.h and vesper/declare.h. */

typedef struct {
    uint64_t on_the_host;
} vsp_text;
typedef vsp_text vsp_path;
VSP_I_VALUES(vsp_text, VSP_TEXT);
VSP_I_VALUES(vsp_path, VSP_PATH);

typedef struct {
    VSP_GLOBAL const uint32_t *offsets, *shape, *parents;
    uint32_t events, present, apart;
    /* Rows are emitted in any order, each with a tag from which the library then finds its place. */
    VSP_GLOBAL uint32_t *emitted, *counts, *tags;
    uint32_t limit, iterations;
} vsp_view;

typedef struct {
    uint64_t address, bytes;
    uint32_t words; /* where the fold's words start in the status */
} vsp_i_fold;

typedef struct {
    VSP_GLOBAL uint32_t *status, *asked;
    VSP_GLOBAL const uint32_t *active;
    uint32_t events, launch, round, repeating, together;
    uint32_t iteration;
    uint32_t position, passed; /* among all the inner iterations of this event or group */
    uint32_t tolerant;
    VSP_GLOBAL uint32_t *marks;
#ifdef VSP_I_FOLDS
    vsp_i_fold folds[VSP_I_FOLDS];
#endif
} vsp_i_kernel;

#ifndef VSP_I_FOLDS
#define VSP_I_SPILL(cell, bits) ((void)0)
#define vsp_atomic_add(pointer, value) VSP_I_PLAIN_ADD(pointer, value)
#else
/* A helper that hasn't been passed its kernel's vsp_i_k finds this one, which has no folds: see backend/adders.h. */
VSP_CONSTANT vsp_i_kernel vsp_i_k = {0};

/* Any integer outside the folds wraps round, as in C. Past the list's room the task runs again, with more. */
VSP_I_INLINE void vsp_i_spill_at(vsp_i_kernel k, uint64_t address, uint64_t bits)
{
    for (uint32_t i = 0; i < VSP_I_FOLDS; i++) {
        if (address - k.folds[i].address >= k.folds[i].bytes)
            continue;
        VSP_GLOBAL uint32_t *words = k.status + k.folds[i].words;
        uint32_t place = VSP_I_PLAIN_ADD(&words[VSP_I_SPILL_COUNT], 1);
        VSP_GLOBAL uint64_t *spill = (VSP_GLOBAL uint64_t *)k.status + 2 * ((uint64_t)words[VSP_I_SPILL_LIST] + place);
        if (place < words[VSP_I_SPILL_ROOM]) {
            spill[0] = address - k.folds[i].address;
            spill[1] = bits;
        }
    }
}
#define VSP_I_SPILL(cell, bits) vsp_i_spill_at(vsp_i_k, (uint64_t)(size_t)(cell), bits)

#ifdef __OPENCL_VERSION__
#define vsp_atomic_add(pointer, value)                                                                                 \
    ({                                                                                                                 \
        __typeof__(&*(pointer)) vsp_i_at = (pointer);                                                                  \
        __typeof__((value) + 0) vsp_i_given = (value);                                                                 \
        __typeof__(*(pointer) + 0) vsp_i_old = VSP_I_PLAIN_ADD(vsp_i_at, vsp_i_given);                                 \
        if (VSP_I_IS_WIDE(__typeof__(vsp_i_old)))                                                                      \
            VSP_I_CARRY(__typeof__(vsp_i_old), vsp_i_at, vsp_i_old, vsp_i_given);                                      \
        vsp_i_old;                                                                                                     \
    })
#else
#undef template
template <typename T, typename V> VSP_I_INLINE T vsp_i_add_and_carry(vsp_i_kernel vsp_i_k, T *cell, V given)
{
    T old = VSP_I_PLAIN_ADD(cell, given);

    if (VSP_I_IS_WIDE(T))
        VSP_I_CARRY(T, cell, old, given);
    return old;
}
#define template vsp_i_template
#define vsp_atomic_add(pointer, value) vsp_i_add_and_carry(vsp_i_k, pointer, value)
#endif
#endif

#define vsp_i_status(arena, launch) ((arena) + (launch) / VSP_I_LAUNCH_NUMBERS * VSP_I_LAUNCH_NUMBERS)
#define vsp_i_arena(status, launch) ((status) - (launch) / VSP_I_LAUNCH_NUMBERS * VSP_I_LAUNCH_NUMBERS)

VSP_I_INLINE void vsp_i_halt(VSP_GLOBAL uint32_t *status, uint32_t launch)
{
    vsp_atomic_or(&vsp_i_arena(status, launch)[VSP_I_HALT + (launch + 1) % 2], 1);
    vsp_atomic_or(&status[VSP_I_PROBLEMS], VSP_I_HALTED);
}

/* Returns the number of events, which is 0 once anything has gone wrong. Leaving early would skip barriers. */
VSP_I_INLINE uint32_t vsp_i_begin(VSP_GLOBAL uint32_t *status, uint32_t launch)
{
    uint32_t halted = vsp_i_arena(status, launch)[VSP_I_HALT + launch % 2];

    if (halted && VSP_I_THREAD == 0)
        vsp_i_halt(status, launch);
    return halted ? 0 : status[VSP_I_EVENTS];
}

VSP_I_INLINE vsp_i_kernel vsp_i_start(VSP_GLOBAL uint32_t *status, uint32_t launch, uint32_t together,
                                      uint32_t repeating, VSP_GLOBAL uint32_t *stamps, uint32_t round)
{
    uint32_t events = status[VSP_I_EVENTS];
    vsp_i_kernel k = {status,
                      stamps + (round + 1) % 2 * (events + 1),
                      stamps + round % 2 * (events + 1),
                      vsp_i_begin(status, launch),
                      launch,
                      round,
                      repeating,
                      together,
                      VSP_NONE,
                      VSP_NONE,
                      0,
                      0,
                      status};

    if (repeating && k.active[events] != round)
        k.events = 0;
    return k;
}

#define vsp_event_of(table, row) vsp_i_search((table).vsp_i.offsets, 0, (table).vsp_i.events, row)
#define vsp_round() (vsp_i_k.round)

VSP_I_INLINE bool vsp_i_next(vsp_i_kernel *k, uint32_t i, uint32_t end, uint32_t together)
{
    k->iteration = i < end ? i : VSP_NONE;
    k->position = together ? VSP_NONE : 0;
    k->passed = 0;
    return i < end;
}

#define VSP_I_IS_LEFT_OUT(event)                                                                                       \
    ((vsp_i_k.repeating && vsp_i_k.active[event] != vsp_i_k.round) ||                                                  \
     (vsp_i_k.tolerant && vsp_i_k.marks[event] == VSP_I_LOST))
#define VSP_I_LOOP(i, end, event, apart, together)                                                                     \
    for (uint32_t i = (together) ? VSP_I_TEAM_ID : VSP_I_THREAD; vsp_i_next(&vsp_i_k, i, end, together);               \
         i += (together) ? VSP_I_TEAMS : VSP_I_THREADS)                                                                \
        if (!(apart) && VSP_I_IS_LEFT_OUT(event)) {                                                                    \
        } else
#define VSP_FOR_ROWS(i, table) VSP_I_LOOP(i, (table).rows, vsp_event_of(table, i), (table).vsp_i.apart, 0)
#define VSP_FOR_EVENTS(event) VSP_I_LOOP(event, vsp_i_k.events, event, 0, vsp_i_k.together)
#define VSP_FOR_GROUPS(group, groups)                                                                                  \
    VSP_I_LOOP(group, (groups).rows, vsp_event_of(groups, group), (groups).vsp_i.apart, vsp_i_k.together)

typedef struct {
    uint32_t first, count, open;
} vsp_i_span;

VSP_I_INLINE vsp_i_span vsp_i_enter(const vsp_i_kernel *k, vsp_range range)
{
    vsp_i_span span = {range.first, range.count, 1};

    if (k->together)
        VSP_I_BARRIER();
    return span;
}

VSP_I_INLINE void vsp_i_leave(vsp_i_kernel *k, vsp_i_span *span)
{
    span->open = 0;
    k->passed += span->count;
    if (k->together) {
        k->position = VSP_NONE;
        VSP_I_BARRIER();
    }
}

VSP_I_INLINE bool vsp_i_take_turn(vsp_i_kernel *k, const vsp_i_span *span, uint32_t done, uint32_t *i)
{
    done += k->together ? VSP_I_MEMBER_ID : 0;
    k->position = k->passed + done;
    *i = span->first + done;
    return done < span->count;
}

/* Every member goes round as often as the others. PoCL 3 miscompiles a loop between barriers that only some enter. */
#define VSP_TEAM_FOR(i, range)                                                                                         \
    for (vsp_i_span vsp_i_s = vsp_i_enter(&vsp_i_k, range); vsp_i_s.open; vsp_i_leave(&vsp_i_k, &vsp_i_s))             \
        for (uint32_t vsp_i_n = 0, i; vsp_i_n < vsp_i_s.count; vsp_i_n += vsp_i_k.together ? VSP_I_MEMBERS : 1)        \
            if (!vsp_i_take_turn(&vsp_i_k, &vsp_i_s, vsp_i_n, &i)) {                                                   \
            } else

VSP_I_INLINE void vsp_i_again(const vsp_i_kernel *k, uint32_t event)
{
    if (k->repeating) {
        k->asked[event] = k->round + 1;
        k->asked[k->events] = k->round + 1;
    }
}
#define vsp_again(event) vsp_i_again(&vsp_i_k, event)

/* Which event fails first is known only afterwards, so the task then runs once more to fetch that one's message. */
VSP_I_INLINE void vsp_i_fail(const vsp_i_kernel *k, uint32_t event, VSP_I_LITERAL char *message)
{
    uint32_t site = 2166136261U;

    for (uint32_t i = 0; k->tolerant && message[i]; i++)
        site = (site ^ (uint8_t)message[i]) * 16777619U;
    site = vsp_max(site, (uint32_t)VSP_I_FIRST_SITE);
    event = vsp_min(event, k->events - 1);
    if (k->tolerant && k->marks[event] == VSP_I_LOST)
        return;
    if (k->tolerant)
        vsp_atomic_max(&k->marks[event], site);
    vsp_atomic_min(&k->status[VSP_I_FAILED], event);
    vsp_i_halt(k->status, k->launch);
    if (event != k->status[VSP_I_REPORT] || vsp_atomic_or(&k->status[VSP_I_REPORTED], 1))
        return;
    k->status[VSP_I_SITE] = site;
    for (uint32_t i = 0; message[i] && i + 1 < VSP_I_MESSAGE_BYTES; i++)
        ((VSP_GLOBAL char *)&k->status[VSP_I_MESSAGE])[i] = message[i];
}
#define vsp_fail(event, message) vsp_i_fail(&vsp_i_k, event, "" message)

/* Past the limit each thread has a spare row, and the task runs again with the room that it turned out to need. */
VSP_I_INLINE uint32_t vsp_i_emit(const vsp_i_kernel *k, const vsp_view *view)
{
    bool outside = k->iteration >= view->iterations || k->position == VSP_NONE;
    uint32_t row = outside ? VSP_NONE : VSP_I_PLAIN_ADD(view->emitted, 1);

    if (row >= view->limit) {
        vsp_atomic_or(&k->status[VSP_I_PROBLEMS], outside ? VSP_I_EMITTED_OUTSIDE : 0);
        vsp_i_halt(k->status, k->launch);
        return view->limit + VSP_I_THREAD;
    }
    view->tags[3 * (uint64_t)row] = k->iteration;
    view->tags[3 * (uint64_t)row + 1] = VSP_I_PLAIN_ADD(&view->counts[k->iteration], 1);
    view->tags[3 * (uint64_t)row + 2] = k->position;
    return row;
}
#define VSP_EMIT(row, table) const uint32_t row = vsp_i_emit(&vsp_i_k, &(table).vsp_i)

#define VSP_HEADER struct vsp_i_semicolon
#define VSP_FUNCTION VSP_I_INLINE
#define VSP_TABLE(table, ...) VSP_I_VIEWS(table, __VA_ARGS__)
#define VSP_STEP(step, ...) VSP_I_INLINE VSP_I_BODY(step, __VA_ARGS__)
#define VSP_KERNEL VSP_STEP
#define VSP_FACTORY(...) VSP_HEADER

VSP_TABLE(vsp_event, (uint32_t, run), (uint32_t, block), (uint64_t, event), (int64_t, time));
VSP_TABLE(vsp_verdict, (uint8_t, accept));
#ifndef VSP_I_NO_DOUBLE
VSP_TABLE(vsp_number, (double, value));
VSP_TABLE(vsp_exact_number, (double, value), (float, rest));
#endif
