/* RNTuple's names and C++ types for numbers. */
#ifndef FORMATS_ROOT_NTUPLE_TYPES_H
#define FORMATS_ROOT_NTUPLE_TYPES_H

#include <cstddef>
#include <typeinfo>

#include <vesper/base.h>

namespace root
{

struct NumberType {
    const char *name;
    vsp_type type;
    const std::type_info &in_memory;
};

/* The first of each vsp_type is the one that is written. */
inline const NumberType NUMBER_TYPES[] = {{"std::int8_t", VSP_INT8, typeid(int8_t)},
                                          {"std::uint8_t", VSP_UINT8, typeid(uint8_t)},
                                          {"std::int16_t", VSP_INT16, typeid(int16_t)},
                                          {"std::uint16_t", VSP_UINT16, typeid(uint16_t)},
                                          {"std::int32_t", VSP_INT32, typeid(int32_t)},
                                          {"std::uint32_t", VSP_UINT32, typeid(uint32_t)},
                                          {"std::int64_t", VSP_INT64, typeid(int64_t)},
                                          {"std::uint64_t", VSP_UINT64, typeid(uint64_t)},
                                          {"float", VSP_FLOAT, typeid(float)},
                                          {"double", VSP_DOUBLE, typeid(double)},
                                          {"bool", VSP_UINT8, typeid(bool)},
                                          {"char", VSP_INT8, typeid(char)},
                                          {"std::byte", VSP_UINT8, typeid(std::byte)}};

} // namespace root

#endif
