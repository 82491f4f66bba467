/* A recipe as an accelerator runs it: a constant list of kernel launches with typed operands, and the regions of
 * scratch that they use. It is made once, and holds no size, address or device. Those are named as amounts and
 * locations, which each attempt works out (launch_state.h) before it plays the list (enqueue.h).
 *
 * translate.c and library_launches.c write it with the functions below. */
#ifndef BACKEND_LAUNCH_LIST_H
#define BACKEND_LAUNCH_LIST_H

#include "backend/kernels/status.h"
#include "recipe/recipe.h"

enum {
    NO_REGION = -1,
    HEADER_REGION = 0 /* see generate.h */
};

/* A number that differs between attempts. Some are about the table or the step that an amount's `index` names. */
typedef enum {
    OF_NOTHING,      /* 0 */
    OF_EVENTS,       /* the task's */
    OF_OWN_EVENTS,   /* an input's, where they aren't the task's */
    OF_ROWS,         /* the most that a table may have */
    OF_CAPACITY,     /* a table's */
    OF_SET_CAPACITY, /* the same, or 0 if the device is to lay the table out for its true rows */
    OF_BYTES,        /* that a table takes */
    OF_SPILL_ROOM,   /* the spills that a fold's list has room for */
    OF_LONGEST_LOOP, /* the most events, or rows of any table, that a call could loop over */
    OF_LEARNED,      /* what earlier batches have needed to fill a table: the passes of its sort, or 1 if an
                        iteration has emitted several rows */
    OF_FURTHER_ROOM, /* OF_ROWS once that has been learned, and 0 before */
    OF_SCAN_PASSES,  /* the launches that a scan takes on this device */
    OF_PASS,         /* the number of the round or of the pass. After the rounds, how many were enqueued */
} quantity;

/* (quantity * times + plus) / per */
typedef struct {
    quantity of;
    int index;
    uint64_t times, plus;
    uint32_t per;
} amount;

/* A column of a table, or a region of the arena, and so many bytes further. */
typedef struct {
    int table, region; /* one of them is NO_TABLE or NO_REGION */
    uint32_t before;   /* the bytes of a row that are stored before the column */
    amount further;
} location;

/* What a kernel is given, after the arena and the launch's number, which all kernels take first. */
typedef struct {
    enum {
        OPERAND_ADDRESS, /* `at`, as a buffer and a 64-bit offset */
        OPERAND_OFFSET,  /* `at`, which is in the arena, as its distance from the header alone */
        OPERAND_WORD,    /* `value`, in 32 bits */
        OPERAND_WIDE,    /* `value`, in 64 bits */
        OPERAND_COLUMNS, /* `columns`, by value */
    } kind;
    union {
        location at;
        amount value;
        const vsp_i_columns *columns;
    };
} operand;

/* Kernels loop over their work, so a launch gets no more teams than fill the device. */
typedef struct {
    amount work;
    uint32_t team; /* its threads, or 0 for the device's usual number */
    bool together; /* a whole team takes each item of the work, and not one thread */
} thread_count;

typedef enum {
    ENTRY_LAUNCH,  /* launches the kernel */
    ENTRY_PASSES,  /* launches it `passes` times, which may be none */
    ENTRY_ROUNDS,  /* plays the entries of one round, which follow, several times. If that falls short of the step's
                      limit, it then plays one more entry, which checks that no event wants another round */
    ENTRY_NATIVE,  /* calls the step's function */
    ENTRY_CODELET, /* calls the step's codelet */
} entry_kind;

typedef struct {
    entry_kind kind;
    const recipe_step *step; /* the call, the repeat, the native code or the codelet. NULL for the library's kernels */
    const char *kernel;      /* its name, which lasts for good */
    thread_count threads;
    amount passes;
    guint first_operand, operand_count;
} list_entry;

/* The parts of a task's arena, in their order. In each but the last, the task's factories lie side by side. */
typedef enum {
    ZONE_STATUS,  /* headers and lists of spills, of which the host has a copy */
    ZONE_CLEARED, /* what is 0 when the task's first kernel starts */
    ZONE_TABLES,  /* the tables that one factory makes for later ones of the task */
    ZONE_STACK,   /* regions that are never needed together use the same memory here */
    ZONE_COUNT
} arena_zone;

typedef struct {
    amount bytes;
    arena_zone zone;
    int below; /* on the stack: the region at whose end it starts, or NO_REGION */
} arena_region;

/* The list has one for each table of the recipe. After those come the ones where calls leave the rows that they emit,
 * in any order. */
typedef struct {
    int table;     /* the recipe's that it is, or that it collects the rows for */
    int region;    /* NO_REGION if the table is one of the task's buffers */
    int spills;    /* the region of a fold's list of spills, or NO_REGION */
    bool collects; /* if so, it has these rows, and a spare one for each of these threads: see vsp_i_emitter */
    amount in_place, room;
    thread_count threads;
    bool may_be_tight;  /* the kernels that fill it know its rows beforehand, and no later step uses it */
    bool lacks_offsets; /* while the list is written: it is shaped, and no entry has written them yet */
} list_table;

typedef struct {
    const recipe *recipe;
    GArray *entries, *operands, *regions, *tables;
    GPtrArray *kept; /* what operands point to */
    int top; /* while the list is written: the last region that is in use. Putting it back frees the later ones */
} launch_list;

#define ENTRY_OF(list, index) AT((list)->entries, list_entry, index)
#define LIST_TABLE(list, index) AT((list)->tables, list_table, index)

/* It has the recipe's tables, and no entries or regions. */
launch_list *launch_list_new(const recipe *steps);
void launch_list_free(launch_list *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(launch_list, launch_list_free)

static inline amount fixed(uint64_t number)
{
    return (amount){OF_NOTHING, .plus = number, .per = 1};
}

static inline amount amount_of(quantity of, int index)
{
    return (amount){of, index, .times = 1, .per = 1};
}

#define EVENTS amount_of(OF_EVENTS, 0)
#define ROWS_OF(table) amount_of(OF_ROWS, table)

static inline amount plus(amount self, uint64_t number)
{
    self.plus += number;
    return self;
}

static inline amount times(amount self, uint64_t factor)
{
    self.times *= factor;
    self.plus *= factor;
    return self;
}

/* Nothing can be added or multiplied after this. */
static inline amount per(amount self, uint32_t divisor)
{
    self.per = divisor;
    return self;
}

static inline operand word_of(amount value)
{
    return (operand){OPERAND_WORD, .value = value};
}

static inline operand word(uint32_t number)
{
    return word_of(fixed(number));
}

static inline operand in_region(int region, amount bytes)
{
    return (operand){OPERAND_ADDRESS, .at = {NO_TABLE, region, .further = bytes}};
}

static inline operand in_header(size_t word_index)
{
    return in_region(HEADER_REGION, fixed(word_index * sizeof(uint32_t)));
}

/* Turns an address in the arena into its offset alone. */
static inline operand offset_of(operand address)
{
    address.kind = OPERAND_OFFSET;
    return address;
}

const layout *list_layout(const launch_list *self, int table);
operand list_start(int table);
operand list_column(const launch_list *self, int table, uint32_t column);
operand list_offsets(const launch_list *self, int table);
/* Where the device has the table's true number of rows, which is its last offset. */
operand list_row_count(const launch_list *self, int table);

/* Takes a region of the arena for `count` values of `size` bytes, and returns its address. */
operand list_take(launch_list *self, amount count, size_t size);
/* The same in a zone other than the stack, where no other region ever has its memory. */
operand list_take_in(launch_list *self, arena_zone zone, amount count, size_t size);

/* One that starts as 0, at the cost of no launch. */
static inline operand list_take_cleared(launch_list *self, amount count, size_t size)
{
    return list_take_in(self, ZONE_CLEARED, count, size);
}

/* Takes one for a table that the recipe makes, unless that is one of the task's buffers. */
void list_take_table(launch_list *self, int table);

/* Takes memory from g_malloc(), and returns it. */
void *list_keep(launch_list *self, void *memory);

/* The entry's operands are those that are added after it. */
void list_add_entry(launch_list *self, list_entry entry);
void list_add_operands(launch_list *self, const operand *operands, size_t count);

#define LIST_ADD_OPERANDS(list, ...)                                                                                   \
    list_add_operands(list, (const operand[]){__VA_ARGS__}, sizeof((const operand[]){__VA_ARGS__}) / sizeof(operand))

/* translate.c: turns a recipe's steps into the launches that do them. The recipe must be complete, have no STEP_HOST,
 * and outlive the list. */
launch_list *translate_recipe(const recipe *steps);

#endif
