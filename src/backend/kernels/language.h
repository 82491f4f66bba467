/* The kernel language on a device: the counterpart of vesper/kernel.h and vesper/declare.h. */

typedef struct {
    uint64_t on_the_host;
} vsp_text;
typedef vsp_text vsp_path;
VSP_I_VALUES(vsp_text, VSP_TEXT);
VSP_I_VALUES(vsp_path, VSP_PATH);

/* A thread's share in collecting a table's emitted rows, which the library then puts in order.
 *
 * The collecting table may start with a place for each iteration, for the first row that it emits. All others
 * follow in the order of their arrival, each with a tag. After the `room` for those, each thread has a spare row. */
typedef struct {
    VSP_GLOBAL uint32_t *arrivals, *learned; /* words of the header */
    VSP_GLOBAL uint32_t *counts, *tags;
    uint32_t iterations, room;
    bool has_places, is_ordered; /* a table that nothing reads isn't ordered, and has no counts or tags */
    uint32_t fresh;              /* no iteration of this thread's from here on has emitted */
    uint64_t emitted;
} vsp_i_emitter;

typedef struct {
    vsp_i_events events;
    VSP_GLOBAL const uint32_t *shape, *parents;
    uint32_t present, apart;
    vsp_i_emitter *emitter;
} vsp_view;

typedef struct {
    uint64_t address, bytes;
    uint32_t words; /* where the fold's words start in the status */
} vsp_i_fold;

typedef struct {
    VSP_GLOBAL uint64_t *cells;
    uint32_t bytes, first; /* of the column, and its first word in local memory */
} vsp_i_mirror;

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
    vsp_i_mirror mirrors[VSP_I_MIRRORS];
    VSP_LOCAL uint32_t *mirrored;
#endif
} vsp_i_kernel;

/* folds.h has these for a factory that folds. */
#define VSP_I_SPILL(cell, bits) ((void)0)
#define vsp_atomic_add(pointer, value) VSP_I_PLAIN_ADD(pointer, value)

#define vsp_i_status(arena, launch) ((arena) + (launch) / VSP_I_LAUNCH_NUMBERS * VSP_I_LAUNCH_NUMBERS)
#define vsp_i_arena(status, launch) ((status) - (launch) / VSP_I_LAUNCH_NUMBERS * VSP_I_LAUNCH_NUMBERS)

VSP_I_INLINE void vsp_i_halt(VSP_GLOBAL uint32_t *status, uint32_t launch)
{
    vsp_atomic_or(&vsp_i_arena(status, launch)[VSP_I_HALT + (launch + 1) % 2], 1);
    vsp_atomic_or(&status[VSP_I_PROBLEMS], VSP_I_HALTED);
}

VSP_I_INLINE void vsp_i_stop_for(VSP_GLOBAL uint32_t *status, uint32_t launch, uint32_t problem)
{
    vsp_atomic_or(&status[VSP_I_PROBLEMS], problem);
    vsp_i_halt(status, launch);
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
    for (uint32_t i = (together) ? VSP_I_TEAM_ID : VSP_I_OWN_FIRST(end),                                               \
                  vsp_i_end_##i = (together) ? (end) : VSP_I_OWN_END(end);                                             \
         vsp_i_next(&vsp_i_k, i, vsp_i_end_##i, together); i += (together) ? VSP_I_TEAMS : VSP_I_OWN_STRIDE)           \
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

/* Without room it stops the task, which runs again with as much as it turned out to need. */
VSP_I_INLINE uint32_t vsp_i_emit(const vsp_i_kernel *k, vsp_i_emitter *to)
{
    const uint32_t iteration = k->iteration, places = to->has_places ? to->iterations : 0;
    uint32_t ordinal = 0;

    if (iteration >= to->iterations || k->position == VSP_NONE) {
        vsp_i_stop_for(k->status, k->launch, VSP_I_EMITTED_OUTSIDE);
        return places + to->room + VSP_I_THREAD;
    }
    if (to->is_ordered && k->together) {
        ordinal = VSP_I_PLAIN_ADD(&to->counts[iteration], 1);
    } else if (to->is_ordered) {
        ordinal = iteration >= to->fresh ? 0 : to->counts[iteration];
        to->counts[iteration] = ordinal + 1;
        to->fresh = vsp_max(to->fresh, iteration + 1);
    }
    to->emitted++;
    if (to->has_places && !ordinal)
        return iteration;

    const uint32_t arrival = VSP_I_PLAIN_ADD(to->arrivals, 1);
    if (arrival >= to->room) {
        if (to->has_places)
            vsp_atomic_or(to->learned, 1);
        vsp_i_halt(k->status, k->launch);
        return places + to->room + VSP_I_THREAD;
    }
    if (to->is_ordered) {
        VSP_GLOBAL uint32_t *tag = to->tags + VSP_I_TAG_WORDS * (uint64_t)arrival;
        tag[VSP_I_TAG_ITERATION] = iteration;
        tag[VSP_I_TAG_ORDINAL] = ordinal;
        tag[VSP_I_TAG_POSITION] = k->position;
    }
    return places + arrival;
}
#define VSP_EMIT(row, table) const uint32_t row = vsp_i_emit(&vsp_i_k, (table).vsp_i.emitter)

/* A count that would wrap round stays above any table's limit. */
#define VSP_I_ADD_ROWS(count, rows)                                                                                    \
    do {                                                                                                               \
        const uint32_t vsp_i_added = (uint32_t)vsp_min(rows, 0x80000000U);                                             \
        if (vsp_i_added && VSP_I_PLAIN_ADD(count, vsp_i_added) + vsp_i_added < vsp_i_added)                            \
            vsp_atomic_max(count, 0x80000000U);                                                                        \
    } while (0)

/* Adds each thread's rows to a word of the header, by way of one in local memory. The whole team must call it. */
VSP_I_INLINE void vsp_i_count_rows(VSP_GLOBAL uint32_t *total, VSP_LOCAL uint32_t *of_team, uint64_t own)
{
#ifndef VSP_I_ON_CORES
    if (VSP_I_MEMBER_ID == 0)
        *of_team = 0;
    VSP_I_BARRIER();
    VSP_I_ADD_ROWS(of_team, own);
    VSP_I_BARRIER();
    own = VSP_I_MEMBER_ID == 0 ? *of_team : 0;
#endif
    VSP_I_ADD_ROWS(total, own);
}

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
