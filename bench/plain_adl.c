/* The peer of adl.c: the same queries as one loop on one core, over arrays that are mapped from an HDF5 file.
 *
 *   plain-adl 5|6 FILE EVENTS ADDRESS...
 *
 * The addresses are those of the offsets, pt, eta, phi and mass of the muons or jets, and then of the muons' charge and
 * the missing pt, or of the jets' btag. It prints the histograms' counts, from underflow to overflow. */
#include <fcntl.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    BINS = 100,
    MOST_JETS = 64
};

typedef struct {
    double x, y, z, energy;
} vector;

static const uint64_t *offsets;
static const float *pt, *eta, *phi, *mass;
static long counts[2][BINS + 2];

static vector vector_at(uint64_t row)
{
    const double z = pt[row] * sinh((double)eta[row]), square = (double)pt[row] * pt[row] + z * z;

    return (vector){pt[row] * cos((double)phi[row]), pt[row] * sin((double)phi[row]), z,
                    sqrt(square + (double)mass[row] * mass[row])};
}

static vector add(vector a, vector b)
{
    return (vector){a.x + b.x, a.y + b.y, a.z + b.z, a.energy + b.energy};
}

static double mass_of(vector v)
{
    const double square = v.energy * v.energy - v.x * v.x - v.y * v.y - v.z * v.z;

    return sqrt(square > 0 ? square : 0);
}

static void count(long *histogram, double value, double low, double high)
{
    histogram[value < low ? 0 : value >= high ? BINS + 1 : 1 + (int)(BINS * (value - low) / (high - low))]++;
}

static void query_5(long event, const int32_t *charge, const float *met)
{
    for (uint64_t i = offsets[event]; i < offsets[event + 1]; i++) {
        for (uint64_t k = i + 1; k < offsets[event + 1]; k++) {
            const double pair = charge[i] == charge[k] ? 0 : mass_of(add(vector_at(i), vector_at(k)));
            if (pair >= 60 && pair <= 120) {
                count(counts[0], met[event], 0, 200);
                return;
            }
        }
    }
}

static void query_6(long event, const float *all_btags)
{
    const uint64_t jets = offsets[event + 1] - offsets[event];
    const float *btag = all_btags + offsets[event];
    vector momenta[MOST_JETS], best = {0};
    double least = INFINITY;
    float greatest = 0;

    if (jets < 3 || jets > MOST_JETS)
        return;
    for (uint64_t i = 0; i < jets; i++)
        momenta[i] = vector_at(offsets[event] + i);
    for (uint64_t i = 0; i < jets; i++) {
        for (uint64_t j = i + 1; j < jets; j++) {
            for (uint64_t k = j + 1; k < jets; k++) {
                const vector sum = add(add(momenta[i], momenta[j]), momenta[k]);
                if (fabs(mass_of(sum) - 172.5) < least) {
                    least = fabs(mass_of(sum) - 172.5);
                    best = sum;
                    greatest = btag[i] > btag[j] ? btag[i] : btag[j];
                    greatest = greatest > btag[k] ? greatest : btag[k];
                }
            }
        }
    }
    count(counts[0], sqrt(best.x * best.x + best.y * best.y), 15, 40);
    count(counts[1], greatest, 0, 1);
}

int main(int words, char **word)
{
    const int file = words >= 10 ? open(word[2], O_RDONLY | O_CLOEXEC) : -1;
    const char *bytes = mmap(NULL, (size_t)lseek(file, 0, SEEK_END), PROT_READ, MAP_SHARED, file, 0);
    const void *arrays[7] = {0};

    if (file < 0 || bytes == MAP_FAILED)
        return 1;
    for (int i = 4; i < words && i < 11; i++)
        arrays[i - 4] = bytes + strtoull(word[i], NULL, 10);
    offsets = arrays[0], pt = arrays[1], eta = arrays[2], phi = arrays[3], mass = arrays[4];

    const int histograms = arrays[6] && *word[1] == '5' ? 1 : 2;
    for (long event = 0, events = strtol(word[3], NULL, 10); event < events; event++) {
        if (histograms == 1)
            query_5(event, arrays[5], arrays[6]);
        else
            query_6(event, arrays[5]);
    }
    for (int i = 0; i < histograms * (BINS + 2); i++)
        printf("%ld ", counts[i / (BINS + 2)][i % (BINS + 2)]);
    return 0;
}
