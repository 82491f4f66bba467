/* Devices, and the operations in which their back ends differ. */
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include <vesper/native.h>

#include "table/interface.h"

/* All CPU workers are one device, the first. */
enum {
    MOST_DEVICES = 32,
    CPU_DEVICE = 0
};
typedef vsp_devices device_set;
#define DEVICE_BIT(index) ((device_set)1 << (index))

typedef enum {
    KIND_CPU,
    KIND_OPENCL,
    KIND_CUDA,
    KIND_COUNT
} device_kind;

typedef struct device device;

typedef struct {
    const void *value; /* NULL asks for `size` bytes of a team's local memory */
    size_t size;
} launch_argument;

/* What it takes to recognise one GPU under two drivers. */
typedef struct {
    const char *model; /* interned */
    int index;         /* CUDA's */
    void *handle;      /* OpenCL's */
    bool has_uuid, has_address;
    uint8_t uuid[16];
    uint32_t pci_domain, pci_bus, pci_device;
} device_identity;

/* OpenCL's global and local sizes, which are 1 past the rank. OpenCL chooses a team that is 0. */
typedef struct {
    unsigned rank;
    size_t threads[3], team[3];
} grid;

static inline grid grid_of(uint32_t teams, uint32_t team)
{
    return (grid){1, {(size_t)teams * team, 1, 1}, {team, 1, 1}};
}

typedef void (*codelet_function)(void **buffers, void *packed);

/* A back end's table of operations. backend/backend.h says how to add one. */
typedef struct {
    /* Every back end has these. */
    enum starpu_worker_archtype workers;
    bool (*open)(device *self, vsp_error **error); /* fills in the device, once StarPU has started */
    /* The function that an author's StarPU codelet has for this kind of device, or NULL. */
    codelet_function (*function_of)(const struct starpu_codelet *codelet);

    /* The rest is for accelerators. First, finding and closing devices. */

    /* Adds each device's identity in StarPU's order, or says why there is none and what to do. It is called before
     * StarPU starts, and opens none. `with_cpus` asks also for devices that are just the CPU again. */
    void (*list)(bool with_cpus, GArray *found, vsp_error **why);
    /* StarPU ends the process if it can't open a device, so this is tried first. */
    bool (*try_opening)(const device_identity *which, vsp_error **error);
    void (*install_copies)(struct starpu_data_copy_methods *methods);
    void (*close)(device *self); /* may be NULL */
    /* Host memory that it copies fast. The slab has a handle, or else a null address. Any thread may call these. */
    slab (*allocate_pinned)(const device *self, size_t size);
    void (*free_pinned)(const device *self, slab unused);
    /* Whether any worker's queue has work. It may be NULL where a device has one worker, whose two tasks always fit. */
    bool (*is_busy)(const device *self);
    bool buffers_are_handles; /* an offset can't be added to a buffer, as it can to a pointer */

    /* Compiling. Any thread may call these. */
    GBytes *(*compile)(const device *self, const char *source, vsp_error **error);
    void *(*load)(const device *self, GBytes *binary, vsp_error **error);
    void (*unload)(const device *self, void *module);
    void (*drop_kernel)(void *kernel); /* may be NULL */

    /* Running. Only the device's workers call these, each for its own queue, and none of them waits for the device. */
    void *(*find_kernel)(const device *self, void *module, const char *name, uint32_t *largest_team, vsp_error **error);
    /* Whether the kernel takes just these arguments, as far as the driver can tell. */
    bool (*check_arguments)(void *kernel, const launch_argument *arguments, size_t count, vsp_error **error);
    /* The device's one queue for native code. Where workers have others, join_queues() makes that one and the caller's
     * wait for each other. It is NULL elsewhere. */
    void *(*queue)(const device *self);
    void (*join_queues)(const device *self, vsp_error **error);
    /* From here to flush(), launches and marks may be held back, to be played as one. A launch's error is then set
     * late, and the launches after it are left out. May be NULL. */
    void (*record)(const device *self);
    bool (*launch)(const device *self, void *kernel, const launch_argument *arguments, size_t count, grid shape,
                   vsp_error **error);
    bool (*write)(const device *self, vsp_address to, const void *from, size_t size, vsp_error **error);
    bool (*read)(const device *self, void *to, vsp_address from, size_t size, vsp_error **error);
    bool (*copy)(const device *self, vsp_address to, vsp_address from, size_t size, vsp_error **error);
    void (*flush)(const device *self);

    /* Timing. A mark notes when all that was enqueued before it has been done. It is NULL if none can be made. */
    void *(*mark)(const device *self);
    uint64_t (*between)(void *earlier, void *later); /* in ns, once both have been passed */
    void (*drop_mark)(void *mark);
} backend;

struct device {
    char name[24];
    unsigned index;
    device_kind kind;
    const backend *backend;
    int id; /* StarPU's, within its kind */
    unsigned node, workers;
    char *model;
    char *compiler;    /* all that a compiled kernel depends on, besides its source */
    char *no_compiler; /* why it can run only native code, or NULL */
    uint64_t memory, largest_buffer;
    bool has_double;
    bool is_cpu; /* it is the host's processor, even if through OpenCL */
    uint32_t team, most_teams;
    char *extensions;
    uint32_t capability;
    const char *vectors; /* for the CPU: the vector instructions that kernels use */
    vsp_device facts;
    void *own; /* the back end's */
    GMutex compiling;
    GHashTable *programs; /* see backend/program.h. Freeing the table unloads them */
};

typedef struct {
    const char *name, *title; /* such as "opencl" and "OpenCL" */
    const char *requirement;  /* what has to be installed for Vesper to be built with that kind */
} kind_words;

extern const kind_words device_kinds[KIND_COUNT];

static inline const char *device_kind_name(device_kind kind)
{
    return device_kinds[kind].name;
}

bool device_kind_find(const char *name, device_kind *kind, vsp_error **error);

/* Whether it has memory and a queue of its own, and so runs launch lists. An OpenCL device has, even on the CPU. */
static inline bool is_accelerator(const device *self)
{
    return self->kind != KIND_CPU;
}

#endif
