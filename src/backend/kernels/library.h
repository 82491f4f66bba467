/* What the library's kernels share, and the simplest of them. The rest are in scan.h, compact.h and sort.h, and
 * library_launches.c launches them all. They divide their work by rows, however those are spread over events. */

#define PLACE(name) VSP_GLOBAL char *name##_buffer, uint64_t name##_offset
#define AS(type, name) ((VSP_GLOBAL type *)(name##_buffer + name##_offset))
#define WORDS(name) AS(uint32_t, name)
#define LIBRARY(name, ...) VSP_I_KERNEL void name(VSP_GLOBAL uint32_t *arena, uint32_t launch, __VA_ARGS__)
#define status vsp_i_status(arena, launch)
#define BEGIN const uint32_t events = vsp_i_begin(status, launch)
#define COUNT(name) (events ? *WORDS(name) : 0)
#define ROWS(offsets) (events ? WORDS(offsets)[events] : 0)
#define EVENTS_OF(offsets, events) vsp_i_events_of(WORDS(offsets), 1, 0, events)
#define EACH(i, end) VSP_I_EACH_OF_GRID(i, end)
#define EACH_OFFSET(e, wanted) EACH(e, events && (wanted) ? events + 1 : 0)

/* With `shapes`, a kernel also writes the offsets of the table that it fills, which saves a launch. */
#define SHAPING uint32_t shapes, PLACE(to_offsets)

/* Expands `work` for the unsigned type of that size. */
#define BY_SIZE(size, work)                                                                                            \
    do {                                                                                                               \
        if ((size) == 8) {                                                                                             \
            work(uint64_t);                                                                                            \
        } else if ((size) == 4) {                                                                                      \
            work(uint32_t);                                                                                            \
        } else if ((size) == 2) {                                                                                      \
            work(uint16_t);                                                                                            \
        } else {                                                                                                       \
            work(uint8_t);                                                                                             \
        }                                                                                                              \
    } while (0)

/* A kernel that moves rows between two tables. If `to_capacity` is 0, the new table is laid out for just the rows that
 * the header counts at `to_count`, so that it goes to the host in one piece. */
#define MOVING                                                                                                         \
    PLACE(from_table), uint32_t from_capacity, PLACE(to_table), uint32_t to_capacity, PLACE(to_count),                 \
        vsp_i_columns columns
#define MOVER                                                                                                          \
    mover_of(AS(char, from_table), from_capacity, AS(char, to_table),                                                  \
             to_capacity ? to_capacity : VSP_I_CAPACITY_FOR(*WORDS(to_count)), columns.row_bytes)

typedef struct {
    VSP_GLOBAL const char *from;
    VSP_GLOBAL char *to;
    VSP_GLOBAL uint32_t *to_offsets;
    uint64_t from_capacity, to_capacity;
} mover;

VSP_I_INLINE mover mover_of(VSP_GLOBAL const char *from, uint64_t from_capacity, VSP_GLOBAL char *to,
                            uint64_t to_capacity, uint32_t row_bytes)
{
    mover made = {from, to, (VSP_GLOBAL uint32_t *)(to + to_capacity * row_bytes), from_capacity, to_capacity};

    return made;
}

/* A thread moves several rows together, so that it has several loads under way. */
#define MOVED 4
#define EACH_MOVED(k) _Pragma("unroll") for (uint32_t k = 0; k < MOVED; k++)

/* A loop over such groups. Their rows are a warp's width apart, and the last ones may be past the end. */
#ifdef VSP_I_ON_CORES
#define APART 1
#else
#define APART 32
#endif
#define EACH_SOME(group, rows) EACH(group, ((rows) + MOVED * APART - 1) / (MOVED * APART) * APART)
#define ONE_OF(group, k) ((group) / APART * APART * MOVED + (group) % APART + (k) * APART)

typedef struct {
    uint32_t from[MOVED], to[MOVED]; /* a row whose `to` is VSP_NONE is left out */
    uint32_t firsts[MOVED];          /* where their events start, for a column that refers to them */
} row_moves;

VSP_I_INLINE void move_rows(mover move, const vsp_i_columns *columns, const row_moves *rows)
{
    for (uint32_t i = 0; i < columns->count; i++) {
        const vsp_i_column column = columns->each[i];
        VSP_GLOBAL const char *from = move.from + move.from_capacity * column.from;
        VSP_GLOBAL char *to = move.to + move.to_capacity * column.to;
        if (!column.size) {
            EACH_MOVED(k) {
                if (rows->to[k] != VSP_NONE)
                    ((VSP_GLOBAL uint32_t *)to)[rows->to[k] * column.length] = rows->from[k] - rows->firsts[k];
            }
            continue;
        }
#define MOVE(T)                                                                                                        \
    for (uint32_t part = 0; part < column.length; part++) {                                                            \
        T values[MOVED];                                                                                               \
        EACH_MOVED(k)                                                                                                  \
            values[k] = rows->to[k] != VSP_NONE                                                                        \
                            ? ((VSP_GLOBAL const T *)from + part)[(uint64_t)rows->from[k] * column.length]             \
                            : 0;                                                                                       \
        EACH_MOVED(k) {                                                                                                \
            if (rows->to[k] != VSP_NONE)                                                                               \
                ((VSP_GLOBAL T *)to + part)[(uint64_t)rows->to[k] * column.length] = values[k];                        \
        }                                                                                                              \
    }
        BY_SIZE(column.size, MOVE);
#undef MOVE
    }
}

/* Writes a table's offsets, for a shape that no other kernel has taken on, and clears that many words of its rows. */
LIBRARY(shape, SHAPING, uint32_t is_whole, PLACE(like), uint32_t scale, uint32_t extra, PLACE(rows), uint64_t words)
{
    BEGIN;
    const vsp_i_events of = vsp_i_events_of(WORDS(like), scale, extra, is_whole ? 1 : events);

    if (shapes && events)
        vsp_i_write_offsets(WORDS(to_offsets), of);
    for (uint64_t i = VSP_I_THREAD; i < words; i += VSP_I_THREADS)
        WORDS(rows)[i] = 0;
}

#ifndef VSP_I_NO_DOUBLE
/* Without room for the rests, `rounded` gets the number of events from the first that has one. */
LIBRARY(to_doubles, PLACE(offsets), PLACE(from), uint32_t type, uint32_t width, uint32_t first, uint32_t elements,
        uint32_t place, uint32_t scale, PLACE(to), PLACE(rests), uint32_t has_rests, PLACE(rounded))
{
    BEGIN;
    EACH(i, ROWS(offsets)) {
        VSP_GLOBAL const char *row = AS(char, from) + (uint64_t)i * width;
        for (uint32_t element = first; element < first + elements; element++) {
            uint64_t bits = vsp_i_load(row, type, element);
            double value = type == VSP_I_DOUBLE  ? ((VSP_GLOBAL const double *)row)[element]
                           : type == VSP_I_FLOAT ? (double)((VSP_GLOBAL const float *)row)[element]
                           : type % 2            ? (double)(int64_t)bits
                                                 : (double)bits;
            float rest = type >= VSP_I_FLOAT ? NAN : (float)vsp_i_rest(bits, type % 2, value);
            *(AS(double, to) + i * scale + place + element - first) = value;
            if (has_rests)
                *(AS(float, rests) + i) = rest;
            else if (type < VSP_I_FLOAT && rest != 0)
                vsp_atomic_max(WORDS(rounded), events - vsp_i_search(WORDS(offsets), 0, events, i));
        }
    }
}
#endif

/* After the rounds that were enqueued: does any event still ask for one? */
LIBRARY(check_rounds, PLACE(stamps), uint32_t round)
{
    BEGIN;
    if (VSP_I_THREAD == 0 && events && WORDS(stamps)[round % 2 * (events + 1) + events] == round)
        vsp_i_stop_for(status, launch, VSP_I_WANTS_ROUNDS);
}
