/* The state of one `onnx` section: its keys, its tables, and the models that its condition has brought. */
#ifndef INFERENCE_NETWORK_H
#define INFERENCE_NETWORK_H

#include <vesper/factory.h>

#include "inference/model.h"

enum {
    MOST_DEVICES = 32
};

/* A payload's model. It is counted, since a batch may use one that has since been put aside. */
typedef struct {
    uint64_t payload; /* its number, or 0 until a batch has brought it */
    GBytes *bytes;
    model *model;
    /* What each accelerator has made of it, which only that device's thread touches. */
    struct {
        void *state;
        GDestroyNotify destroy;
    } on_device[MOST_DEVICES];
} loaded_model;

typedef struct {
    packing keys;
    loaded_model *first;        /* every other must have its signature */
    const signature *signature; /* the first's */
    GMutex lock;
    GQueue recent; /* of loaded_model, the last used first */

    /* What the type is tailored with. Each table is a schema without columns if the factory lacks it. */
    vsp_schema rows, events, scratch;
    vsp_item step_items[4];
    vsp_step step;
} network;

network *network_new(const vsp_params *params);
void network_free(network *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(network, network_free)

/* Checks a model before the first event. The first one settles the signature. */
bool network_admit(network *self, const void *bytes, size_t size, vsp_error **error);
/* The model of the payload with that number and those bytes, for the caller to release. Thread-safe. */
loaded_model *network_model(network *self, uint64_t payload, const void *bytes, size_t size, vsp_error **error);
void loaded_model_release(loaded_model *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(loaded_model, loaded_model_release)

#endif
