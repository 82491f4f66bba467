/* ONNX Runtime alone on two threads, with the example's classifier and rows that lie ready in memory.
 *
 *   onnx-peer MODEL ROWS COUNTS BATCH
 *
 * ROWS is a file of four floats a row, and COUNTS one of a byte an event. Each call gets BATCH rows, or with 0 one
 * event's. It prints the seconds that the calls took, and the sum of the kinds that they gave. */
#include <glib.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>

enum {
    FEATURES = 4,
    THREADS = 2
};

typedef struct {
    float *rows, *end;
    const uint8_t *counts;
    OrtSession *session; /* its own, so that the threads share no lock */
    int64_t sum;
} half;

static const OrtApi *ort;
static OrtMemoryInfo *memory;
static int64_t batch;

static void check(OrtStatus *status)
{
    if (status)
        g_error("%s", ort->GetErrorMessage(status));
}

static void *work(void *data)
{
    static const char *const input_names[] = {"features"}, *const output_names[] = {"probability", "kind"};
    half *own = data;
    const uint8_t *count = own->counts;
    int64_t sum = 0;

    for (float *rows = own->rows; rows < own->end;) {
        const int64_t shape[] = {batch ? MIN(batch, (own->end - rows) / FEATURES) : *count++, FEATURES};
        OrtValue *input, *outputs[2] = {NULL};
        int64_t *kinds;
        check(ort->CreateTensorWithDataAsOrtValue(memory, rows, (size_t)shape[0] * FEATURES * sizeof *rows, shape, 2,
                                                  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
        check(ort->Run(own->session, NULL, input_names, (const OrtValue *const *)&input, 1, output_names, 2, outputs));
        check(ort->GetTensorMutableData(outputs[1], (void **)&kinds));
        for (int64_t i = 0; i < shape[0]; i++)
            sum += kinds[i];
        ort->ReleaseValue(input);
        ort->ReleaseValue(outputs[0]);
        ort->ReleaseValue(outputs[1]);
        rows += shape[0] * FEATURES;
    }
    own->sum = sum;
    return NULL;
}

static OrtSession *load(const char *path)
{
    OrtSession *session;
    OrtEnv *environment;
    OrtSessionOptions *options;

    check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "peer", &environment));
    check(ort->CreateSessionOptions(&options));
    check(ort->SetIntraOpNumThreads(options, 1));
    check(ort->CreateSession(environment, path, options, &session));
    return session;
}

int main(int count, char **arguments)
{
    static char *rows, *counts;
    size_t events;
    half halves[THREADS];
    GThread *threads[THREADS];
    int64_t sum = 0;

    if (count != 5 || !g_file_get_contents(arguments[2], &rows, NULL, NULL) ||
        !g_file_get_contents(arguments[3], &counts, &events, NULL))
        return 2;
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
    batch = g_ascii_strtoll(arguments[4], NULL, 10);
    for (size_t i = 0, event = 0; i < THREADS; i++) {
        float *first = i ? halves[i - 1].end : (float *)rows;
        halves[i] = (half){first, first, (const uint8_t *)counts + event, load(arguments[1])};
        while (event < events * (i + 1) / THREADS)
            halves[i].end += (ptrdiff_t)counts[event++] * FEATURES;
    }

    const int64_t start = g_get_monotonic_time();
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = g_thread_new("peer", work, &halves[i]);
    for (size_t i = 0; i < THREADS; i++) {
        g_thread_join(threads[i]);
        sum += halves[i].sum;
    }
    printf("%f %" G_GINT64_FORMAT "\n", 1e-6 * (double)(g_get_monotonic_time() - start), sum);
    return 0;
}
