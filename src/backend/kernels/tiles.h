/* How a team works through a column a tile at a time, and learns the sum of all that comes before its tile.
 *
 * On CUDA that takes one launch: a team publishes its tile's sum and looks back at those of the tiles before it
 * (Merrill and Garland's decoupled look-back). OpenCL 1.2 doesn't promise that a team goes on while another waits for
 * it, so there each team has one range of tiles, and a first launch only adds the ranges up. */

/* Each member has ITEMS rows of the tile. With an odd number, members never meet in a bank of local memory. */
#if VSP_I_TEAM > 128
#define ITEMS 9
#elif VSP_I_TEAM > 64
#define ITEMS 15
#elif VSP_I_TEAM > 32
#define ITEMS 31
#else
#define ITEMS 63
#endif
#define TILE (VSP_I_TEAM * ITEMS)

#if VSP_I_TEAM > 32
#define EACH_ITEM(k) _Pragma("unroll") for (uint32_t k = 0; k < ITEMS; k++)
#else
#define EACH_ITEM(k) for (uint32_t k = 0; k < ITEMS; k++)
#endif

/* A member works on the rows from OWN_SLOT on. It loads and stores those of SLOT(), beside its neighbours'. */
#define OWN_SLOT (VSP_I_MEMBER_ID * ITEMS)
#ifdef VSP_I_ON_CORES
#define SLOT(k) (OWN_SLOT + (k))
#else
#define SLOT(k) (VSP_I_MEMBER_ID + (k) * VSP_I_TEAM)
#endif

#define TILED(name, ...) VSP_I_KERNEL_OF(VSP_I_TEAM) name(VSP_GLOBAL uint32_t *arena, uint32_t launch, __VA_ARGS__)

VSP_I_INLINE uint32_t size_of(uint32_t type)
{
    return type <= 2 ? 1 : type <= 4 ? 2 : vsp_i_is_wide_integer(type) || type == VSP_I_DOUBLE ? 8 : 4;
}

VSP_I_INLINE bool is_signed(uint32_t type)
{
    return type < VSP_I_FLOAT && type % 2;
}

/* The bits of the rows first + SLOT(k), or 0 past `rows`. The type is told apart first, so all are under way at once.
 */
VSP_I_INLINE void load_items(uint64_t *items, VSP_GLOBAL const char *column, uint32_t type, uint32_t first,
                             uint32_t rows)
{
#define LOAD(T)                                                                                                        \
    EACH_ITEM(k)                                                                                                       \
    items[k] = first + SLOT(k) < rows ? ((VSP_GLOBAL const T *)column)[first + SLOT(k)] : 0
    BY_SIZE(size_of(type), LOAD);
#undef LOAD
}

/* Makes of an item what vsp_i_load() would have given. */
VSP_I_INLINE uint64_t extended(uint64_t item, uint32_t type)
{
    const uint64_t sign = is_signed(type) ? VSP_I_BIT(8 * size_of(type) - 1) : 0;

    return (item ^ sign) - sign;
}

/* A sum over consecutive rows. Its 96 bits hold that of any batch's integers. */
typedef struct {
    uint64_t low;
    uint32_t high;
    uint32_t is_complete; /* it reaches back to the start of its event, so nothing before it counts */
} partial;

VSP_I_INLINE partial partial_of(uint64_t low, uint32_t high, uint32_t is_complete)
{
    partial made = {low, high, is_complete};

    return made;
}

VSP_I_INLINE partial combine(partial earlier, partial later)
{
    const uint64_t low = later.low + (later.is_complete ? 0 : earlier.low);

    return partial_of(low, later.high + (later.is_complete ? 0 : earlier.high) + (low < later.low),
                      earlier.is_complete | later.is_complete);
}

/* A kernel that scans takes the number of its launch and VSP_I_TILE_STATE_BYTES of zeros for each team or tile. It has
 * a scan_memory in local memory, and calls scan_tile() once for each tile that next_tile() gives it. */
#define SCANNING uint32_t pass, PLACE(states)
#define EACH_TILE(walk, memory, tiles)                                                                                 \
    for (tile_walk walk = begin_walk(memory, AS(uint64_t, states), pass, tiles); next_tile(&walk, memory);)

#ifdef __OPENCL_VERSION__

enum {
    RAKE = 16
};

typedef struct {
    partial sums[VSP_I_TEAM];
} scan_memory;

typedef struct {
    uint32_t tile, next, end;
    partial carried;
    VSP_GLOBAL partial *total;
} tile_walk;

/* Such a launch must write no result. */
#define ONLY_ADDS_UP (pass == 0)

/* Returns the sum of all that is before this member's rows, whose own sum is `own`. */
VSP_I_INLINE partial scan_tile(tile_walk *walk, VSP_LOCAL scan_memory *memory, partial own)
{
    const uint32_t member = VSP_I_MEMBER_ID, end = member % RAKE ? 0 : vsp_min(member + RAKE, VSP_I_TEAM);
    partial before = walk->carried;

    memory->sums[member] = own;
    VSP_I_BARRIER();
    for (uint32_t i = member + 1; i < end; i++)
        memory->sums[i] = own = combine(own, memory->sums[i]);
    VSP_I_BARRIER();
    for (uint32_t first = 0; first < VSP_I_TEAM; first += RAKE) {
        if (first < member)
            before = combine(walk->carried, memory->sums[vsp_min(first + RAKE, member) - 1]);
        walk->carried = combine(walk->carried, memory->sums[vsp_min(first + RAKE, VSP_I_TEAM) - 1]);
    }
    return before;
}

VSP_I_INLINE tile_walk begin_walk(VSP_LOCAL scan_memory *memory, VSP_GLOBAL uint64_t *states, uint32_t pass,
                                  uint32_t tiles)
{
    VSP_GLOBAL partial *totals = (VSP_GLOBAL partial *)states;
    const uint32_t length = (tiles + VSP_I_TEAMS - 1) / VSP_I_TEAMS, first = VSP_I_TEAM_ID * length;
    const uint32_t earlier = ONLY_ADDS_UP ? 0 : VSP_I_TEAM_ID, share = (earlier + VSP_I_TEAM - 1) / VSP_I_TEAM;
    partial own = partial_of(0, 0, 0);
    tile_walk walk = {0, first, vsp_min(first + length, tiles), own, ONLY_ADDS_UP ? totals + VSP_I_TEAM_ID : 0};

    for (uint32_t i = VSP_I_MEMBER_ID * share; i < vsp_min((VSP_I_MEMBER_ID + 1) * share, earlier); i++)
        own = combine(own, totals[i]);
    scan_tile(&walk, memory, own);
    return walk;
}

/* It is a barrier too. */
VSP_I_INLINE bool next_tile(tile_walk *walk, VSP_LOCAL scan_memory *memory)
{
    if (walk->total && VSP_I_MEMBER_ID == 0)
        *walk->total = walk->carried;
    VSP_I_BARRIER();
    walk->tile = walk->next++;
    return walk->tile < walk->end;
}

#else

#define LANE (VSP_I_MEMBER_ID % 32)
#define ALL_LANES 0xffffffffU
#define ONLY_ADDS_UP false

enum {
    WARPS = VSP_I_TEAM / 32,
    PUBLISHED_BITS = 48
};

typedef struct {
    partial sums[WARPS];
    uint32_t ticket;
} scan_memory;

/* Tiles are handed out by tickets, so that a team waits only for teams that have started. */
typedef struct {
    uint32_t tile, ticket, end;
    uint32_t *tickets;
    volatile uint64_t *published;
} tile_walk;

VSP_I_INLINE partial from_lane(partial own, uint32_t lane)
{
    return partial_of(__shfl_sync(ALL_LANES, own.low, lane), __shfl_sync(ALL_LANES, own.high, lane),
                      __shfl_sync(ALL_LANES, own.is_complete, lane));
}

/* The sum up to and with this lane, for the first `lanes` of the warp. */
VSP_I_INLINE partial scan_warp(partial own, uint32_t lanes)
{
    const uint32_t complete = __ballot_sync(ALL_LANES, own.is_complete) << (31 - LANE);
    const uint32_t reach = complete ? __clz(complete) : LANE;

#pragma unroll
    for (uint32_t by = 1; by < lanes; by *= 2) {
        partial other = {__shfl_up_sync(ALL_LANES, own.low, by), __shfl_up_sync(ALL_LANES, own.high, by), 0};
        if (by <= reach)
            own = combine(other, partial_of(own.low, own.high, 0));
    }
    return partial_of(own.low, own.high, complete != 0);
}

VSP_I_INLINE partial before_lane(partial scanned)
{
    const partial before = from_lane(scanned, LANE - 1);

    return LANE ? before : partial_of(0, 0, 0);
}

/* Each of the two words says which sum it is half of, so they need no fence. */
VSP_I_INLINE void publish(volatile uint64_t *words, partial sum)
{
    const uint64_t mark = (uint64_t)(1 + sum.is_complete) << PUBLISHED_BITS;

    if (LANE < 2)
        words[LANE] = mark | (LANE ? sum.low >> PUBLISHED_BITS | (uint64_t)sum.high << (64 - PUBLISHED_BITS)
                                   : sum.low % VSP_I_BIT(PUBLISHED_BITS));
}

/* The sum of the 32 tiles before `end`, once they have all published one. */
VSP_I_INLINE partial read_window(const volatile uint64_t *published, uint32_t end)
{
    const uint32_t tile = end + LANE - 32;
    uint64_t first = (uint64_t)2 << PUBLISHED_BITS, second = first;

    for (;;) {
        if (tile < end) {
            first = published[2 * tile];
            second = published[2 * tile + 1];
        }
        if (__all_sync(ALL_LANES, first && (first ^ second) >> PUBLISHED_BITS == 0))
            break;
#if __CUDA_ARCH__ >= 700
        __nanosleep(40);
#endif
    }

    const partial one = {first % VSP_I_BIT(PUBLISHED_BITS) | second << PUBLISHED_BITS,
                         (uint32_t)(second >> (64 - PUBLISHED_BITS)), (uint32_t)(first >> PUBLISHED_BITS) - 1};
    return from_lane(scan_warp(one, 32), 31);
}

VSP_I_INLINE partial look_back(const tile_walk *walk, partial total)
{
    partial before = partial_of(0, 0, walk->tile == 0);

    publish(walk->published + 2 * walk->tile, combine(before, total));
    for (uint32_t end = walk->tile; !before.is_complete; end -= 32)
        before = combine(read_window(walk->published, end), before);
    if (!total.is_complete)
        publish(walk->published + 2 * walk->tile, combine(before, total));
    return before;
}

VSP_I_INLINE void take_ticket(tile_walk *walk)
{
    if (VSP_I_MEMBER_ID == 0)
        walk->ticket = atomicAdd(walk->tickets, 1U);
}

VSP_I_INLINE partial scan_tile(tile_walk *walk, scan_memory *memory, partial own)
{
    own = scan_warp(own, 32);
    if (LANE == 31)
        memory->sums[VSP_I_MEMBER_ID / 32] = own;
    own = before_lane(own);
    VSP_I_BARRIER();
    if (VSP_I_MEMBER_ID < 32) {
        const partial warps = scan_warp(LANE < WARPS ? memory->sums[LANE] : partial_of(0, 0, 0), WARPS);
        const partial within = before_lane(warps), before = look_back(walk, from_lane(warps, WARPS - 1));
        if (LANE < WARPS)
            memory->sums[LANE] = combine(before, within);
    }
    VSP_I_BARRIER();
    /* It arrives while the team writes its results. */
    take_ticket(walk);
    return combine(memory->sums[VSP_I_MEMBER_ID / 32], own);
}

VSP_I_INLINE tile_walk begin_walk(scan_memory *memory, uint64_t *states, uint32_t pass, uint32_t tiles)
{
    tile_walk walk = {0, 0, tiles, (uint32_t *)states, states + 2};

    take_ticket(&walk);
    return walk;
}

VSP_I_INLINE bool next_tile(tile_walk *walk, scan_memory *memory)
{
    if (VSP_I_MEMBER_ID == 0)
        memory->ticket = walk->ticket;
    VSP_I_BARRIER();
    walk->tile = memory->ticket;
    return walk->tile < walk->end;
}

#endif
