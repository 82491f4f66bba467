/* A task's first kernel. It writes the headers of all the task's factories, and clears the regions that they ask for.
 * The headers come as an argument, which saves a copy. */
VSP_I_KERNEL void prepare(VSP_GLOBAL uint32_t *arena, uint32_t header_words, vsp_i_sparse_words given,
                          uint64_t first_cleared, uint64_t end_cleared)
{
    const bool writes_headers = VSP_I_TEAM_ID == 0;

    for (uint32_t i = VSP_I_MEMBER_ID; writes_headers && i < header_words; i += VSP_I_MEMBERS)
        arena[i] = 0;
    VSP_I_BARRIER();
    for (uint32_t i = VSP_I_MEMBER_ID; writes_headers && i < given.count; i += VSP_I_MEMBERS)
        arena[given.places[i]] = given.values[i];
    for (uint64_t i = first_cleared / 8 + VSP_I_THREAD; i < end_cleared / 8; i += VSP_I_THREADS)
        ((VSP_GLOBAL uint64_t *)arena)[i] = 0;
}
