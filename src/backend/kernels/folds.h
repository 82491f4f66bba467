/* Adding to folds on a device. A factory that has none is compiled without this file.
 *
 * Many threads add to few cells. So each team keeps a mirror of the small columns in local memory, which starts at zero
 * and is added to the fold when the kernel ends. A mirror has words of 32 bits, which all devices add to quickly. */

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
#undef VSP_I_SPILL
#define VSP_I_SPILL(cell, bits) vsp_i_spill_at(vsp_i_k, (uint64_t)(size_t)(cell), bits)

/* Cores are too few to contend, and PoCL 3 aborts on some kernels that have barriers around them. */
#ifdef VSP_I_ON_CORES
#define VSP_I_HAS_MIRRORS false
#define VSP_I_MIRROR_BARRIER()
#else
#define VSP_I_HAS_MIRRORS true
#define VSP_I_MIRROR_BARRIER() VSP_I_BARRIER()
#endif

/* An integer has one word in a mirror, and a sum as many bytes as in its fold. */
enum {
    VSP_I_INTEGER_WORD = 8,
    VSP_I_SUM_WORD = 4
};

/* Gives a column the words from `used` on, if it fits, and clears them. Returns how many are then used. */
VSP_I_INLINE uint32_t vsp_i_open_mirror(vsp_i_kernel *k, uint32_t index, VSP_GLOBAL char *cells, uint64_t bytes,
                                        uint32_t word_bytes, uint32_t used)
{
    const bool fits = VSP_I_HAS_MIRRORS && bytes / word_bytes <= VSP_I_MIRROR_WORDS - used;
    const uint32_t words = fits ? (uint32_t)bytes / word_bytes : 0;
    const vsp_i_mirror mirror = {(VSP_GLOBAL uint64_t *)cells, words * word_bytes, used};

    k->mirrors[index] = mirror;
    for (uint32_t i = VSP_I_MEMBER_ID; i < words; i += VSP_I_MEMBERS)
        k->mirrored[used + i] = 0;
    return used + words;
}

/* The mirror that has this address, or one of no bytes. */
VSP_I_INLINE vsp_i_mirror vsp_i_mirror_of(vsp_i_kernel k, uint64_t address)
{
    vsp_i_mirror found = {0};

#pragma unroll
    for (uint32_t i = 0; i < VSP_I_MIRRORS; i++) {
        if (address - (uint64_t)(size_t)k.mirrors[i].cells < k.mirrors[i].bytes)
            found = k.mirrors[i];
    }
    return found;
}

VSP_I_INLINE void vsp_i_add_to_cell(vsp_i_kernel vsp_i_k, VSP_GLOBAL uint64_t *cell, uint64_t term, bool is_signed)
{
    const int64_t carried = vsp_i_carried(VSP_I_PLAIN_ADD(cell, term), term, is_signed, false);

    if (carried)
        VSP_I_SPILL(cell, (uint64_t)carried);
}

/* False if the cell has no mirror, or the term is negative or too large for one. */
VSP_I_INLINE bool vsp_i_add_in_mirror(vsp_i_kernel k, uint64_t address, uint64_t term, bool is_signed)
{
    const vsp_i_mirror mirror = vsp_i_mirror_of(k, address);
    const uint32_t cell = (uint32_t)(address - (uint64_t)(size_t)mirror.cells) / VSP_I_INTEGER_WORD;

    if (!mirror.bytes || term >> 32)
        return false;
    if ((VSP_I_PLAIN_ADD(&k.mirrored[mirror.first + cell], term) + term) >> 32)
        vsp_i_add_to_cell(k, mirror.cells + cell, (uint64_t)1 << 32, is_signed);
    return true;
}

VSP_I_INLINE void vsp_i_close_integers(vsp_i_kernel k, vsp_i_mirror mirror, bool is_signed)
{
    for (uint32_t i = VSP_I_MEMBER_ID; i < mirror.bytes / VSP_I_INTEGER_WORD; i += VSP_I_MEMBERS) {
        if (k.mirrored[mirror.first + i])
            vsp_i_add_to_cell(k, mirror.cells + i, k.mirrored[mirror.first + i], is_signed);
    }
}

/* The column has a number of `length` 64-bit words at every `stride` of them. */
VSP_I_INLINE void vsp_i_close_sums(vsp_i_kernel k, vsp_i_mirror mirror, uint32_t length, uint32_t stride)
{
    for (uint32_t first = VSP_I_MEMBER_ID * stride; first < mirror.bytes / 8; first += VSP_I_MEMBERS * stride) {
        for (uint32_t i = first, carry = 0; i < first + length; i++) {
            VSP_LOCAL const uint32_t *halves = k.mirrored + mirror.first + 2 * i;
            const uint64_t part = (halves[0] | (uint64_t)halves[1] << 32) + carry;
            carry = part < carry;
            if (part)
                carry |= VSP_I_PLAIN_ADD(&mirror.cells[i], part) + part < part;
        }
    }
}

/* A mirror can't tell what its cell held before. */
#undef vsp_atomic_add
#define VSP_I_IS_MIRRORED(type, cell, given)                                                                           \
    (!VSP_I_USES_OLD_VALUES && VSP_I_IS_WIDE(type) &&                                                                  \
     vsp_i_add_in_mirror(vsp_i_k, (uint64_t)(size_t)(cell), (uint64_t)(type)(given), (type) - 1 < (type)1))
#ifdef __OPENCL_VERSION__
#define vsp_atomic_add(pointer, value)                                                                                 \
    ({                                                                                                                 \
        __typeof__(&*(pointer)) vsp_i_at = (pointer);                                                                  \
        __typeof__((value) + 0) vsp_i_given = (value);                                                                 \
        __typeof__(*(pointer) + 0) vsp_i_old = 0;                                                                      \
        if (!VSP_I_IS_MIRRORED(__typeof__(vsp_i_old), vsp_i_at, vsp_i_given)) {                                        \
            vsp_i_old = VSP_I_PLAIN_ADD(vsp_i_at, vsp_i_given);                                                        \
            if (VSP_I_IS_WIDE(__typeof__(vsp_i_old)))                                                                  \
                VSP_I_CARRY(__typeof__(vsp_i_old), vsp_i_at, vsp_i_old, vsp_i_given);                                  \
        }                                                                                                              \
        vsp_i_old;                                                                                                     \
    })
#else
#undef template
template <typename T, typename V> VSP_I_INLINE T vsp_i_add_and_carry(vsp_i_kernel vsp_i_k, T *cell, V given)
{
    if (VSP_I_IS_MIRRORED(T, cell, given))
        return 0;

    T old = VSP_I_PLAIN_ADD(cell, given);
    if (VSP_I_IS_WIDE(T))
        VSP_I_CARRY(T, cell, old, given);
    return old;
}
#define template vsp_i_template
#define vsp_atomic_add(pointer, value) vsp_i_add_and_carry(vsp_i_k, pointer, value)
#endif

#ifndef VSP_I_NO_DOUBLE
/* Adds or subtracts digits << shift, in a number of `count` words. */
VSP_I_INLINE void vsp_i_add_locally(VSP_LOCAL uint32_t *words, uint32_t count, bool negative, uint64_t digits,
                                    uint32_t shift)
{
    uint64_t part = (uint32_t)(digits << shift % 32);

    digits >>= 32 - shift % 32;
    for (uint32_t i = shift / 32; i < count && (part || digits); i++, digits >>= 32) {
        const uint32_t old = (uint32_t)part ? VSP_I_PLAIN_ADD(&words[i], negative ? 0 - part : part) : 0;
        part = (uint32_t)digits + (negative ? (uint64_t)(old < part) : (old + part) >> 32);
    }
}

/* A double, taken apart. It goes to the `words` of a mirror only if it is a normal number, and its sum has one. */
typedef struct {
    VSP_LOCAL uint32_t *words;
    uint64_t digits;
    uint32_t exponent;
    bool is_mirrored, negative;
} vsp_i_term;

VSP_I_INLINE vsp_i_term vsp_i_term_for(vsp_i_kernel k, VSP_GLOBAL const void *sum, uint64_t bits)
{
    const vsp_i_mirror mirror = vsp_i_mirror_of(k, (uint64_t)(size_t)sum);
    const uint32_t exponent = (uint32_t)(bits >> 52) & 0x7ff;
    const vsp_i_term term = {
        k.mirrored + mirror.first + (uint32_t)((size_t)sum - (size_t)mirror.cells) / VSP_I_SUM_WORD,
        bits << 12 >> 12 | (uint64_t)1 << 52, exponent, mirror.bytes && exponent - 1 < 0x7fe, bits >> 63 != 0};

    return term;
}

/* Each limb has two words. */
VSP_I_INLINE void vsp_i_add_to_sum(vsp_i_kernel k, VSP_GLOBAL vsp_sum *sum, double value)
{
    const vsp_i_term term = vsp_i_term_for(k, sum, vsp_i_bits_of(value));
    const uint32_t shift = term.exponent - 1;

    for (uint32_t i = 0; term.is_mirrored && i < 3; i++) {
        const uint64_t part = i ? term.digits >> (32 - shift % 32) >> 32 * (i - 1) : term.digits << shift % 32;
        vsp_i_add_locally(term.words + 2 * (shift / 32 + i), 2, term.negative, (uint32_t)part, 0);
    }
    if (!term.is_mirrored)
        vsp_sum_add(sum, value);
}
#define vsp_sum_add(pointer, value) vsp_i_add_to_sum(vsp_i_k, pointer, value)

/* All teams must use one window, so its place is the fold's. */
VSP_I_INLINE void vsp_i_add_to_compact_sum(vsp_i_kernel vsp_i_k, VSP_GLOBAL vsp_compact_sum *sum, double value)
{
    const uint64_t bits = vsp_i_bits_of(value);
    const vsp_i_term term = vsp_i_term_for(vsp_i_k, sum, bits);
    const uint32_t anchor = sum->vsp_i_anchor, shift = term.exponent - anchor;

    if (term.is_mirrored && anchor && shift <= VSP_I_WINDOW_BELOW + VSP_I_WINDOW_ABOVE)
        vsp_i_add_locally(term.words, 2 * VSP_I_WINDOW_WORDS, term.negative, term.digits, shift);
    else if (!vsp_i_add_in_window(sum, bits))
        VSP_I_SPILL(sum, bits);
}
#undef vsp_compact_sum_add
#define vsp_compact_sum_add(pointer, value) vsp_i_add_to_compact_sum(vsp_i_k, pointer, value)
#endif
