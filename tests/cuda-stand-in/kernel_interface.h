/* What a compiled module and the stand-in know of each other. It includes nothing, since NVRTC has no headers either.
 */
#ifndef STAND_IN_KERNEL_INTERFACE_H
#define STAND_IN_KERNEL_INTERFACE_H

typedef struct {
    unsigned x, y, z;
} stand_in_index;

/* A module has one for each kernel NAME, called stand_in_kernel_NAME. */
typedef struct {
    void (*call)(void *const *arguments);
    unsigned count;
    const unsigned *sizes, *alignments;
} stand_in_kernel;

enum {
    STAND_IN_THREAD,
    STAND_IN_BLOCK,
    STAND_IN_THREADS,
    STAND_IN_BLOCKS
};

enum {
    STAND_IN_SHUFFLE,
    STAND_IN_BALLOT
};

#pragma GCC visibility push(default)
/* It is constant for as long as one thread of a kernel runs. */
__attribute__((const)) stand_in_index stand_in_place(int which);
/* Returns how many of the block's threads gave a `vote` that is not 0. */
int stand_in_barrier(int site, int vote);
/* Waits for the lanes of the mask. Returns the value of the lane `source`, or the lanes whose value is not 0. */
unsigned long stand_in_warp(int kind, unsigned mask, unsigned long value, unsigned source);
unsigned stand_in_lane(void);
void stand_in_sleep(void);
void stand_in_atomic(const void *address, unsigned long size);
void stand_in_access(const void *address, unsigned long size, int is_write);
void stand_in_trap(void);
#pragma GCC visibility pop

#endif
