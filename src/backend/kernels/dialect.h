/* What makes OpenCL C and CUDA C++ alike. It comes first in every device program. */
#define VSP_DEVICE 1

#ifdef __OPENCL_VERSION__

#pragma OPENCL FP_CONTRACT OFF
#ifndef VSP_I_NO_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
#ifdef cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif
#pragma OPENCL EXTENSION cl_khr_global_int32_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_global_int32_extended_atomics : enable
#pragma OPENCL EXTENSION cl_khr_local_int32_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_local_int32_extended_atomics : enable

typedef char int8_t;
typedef long int64_t;
typedef unsigned long uint64_t;

#define VSP_GLOBAL __global
#define VSP_LOCAL __local
#define VSP_CONSTANT __constant
#define VSP_I_LITERAL __constant
#define VSP_I_SHARED __local
#define VSP_I_RESTRICT restrict
#define VSP_I_INLINE static inline __attribute__((always_inline))
#define VSP_I_SELDOM static __attribute__((noinline))
#define VSP_I_KERNEL __kernel
#define VSP_I_KERNEL_OF(team) __kernel __attribute__((reqd_work_group_size(team, 1, 1))) void
#define VSP_I_ANY(pointer) ((__global void *)(pointer))

#define VSP_I_MEMBER_ID ((uint32_t)get_local_id(0))
#define VSP_I_MEMBERS ((uint32_t)get_local_size(0))
#define VSP_I_TEAM_ID ((uint32_t)get_group_id(0))
#define VSP_I_TEAMS ((uint32_t)get_num_groups(0))
#define VSP_I_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

/* There a team's threads run one after another, so each should keep to rows that lie together. */
#if defined __x86_64__ || defined __aarch64__ || defined __powerpc64__
#define VSP_I_ON_CORES
#endif

#define VSP_I_ATOMIC(name, pointer, value) atom_##name(pointer, (__typeof__(*(pointer) + 0))(value))
#define VSP_I_SET_ONCE(pointer, value) atom_cmpxchg(pointer, 0U, value)

/* Ordinary names in C. */
#define constant vsp_i_constant
#define generic vsp_i_generic
#define global vsp_i_global
#define half vsp_i_half
#define kernel vsp_i_kernel_
#define local vsp_i_local
#define pipe vsp_i_pipe
#define private vsp_i_private

#else

typedef signed char int8_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;

#define VSP_GLOBAL
#define VSP_LOCAL
#define VSP_CONSTANT static __device__ const
#define VSP_I_LITERAL const
#define VSP_I_SHARED __shared__
#define VSP_I_RESTRICT __restrict__
#define VSP_I_INLINE static __device__ __forceinline__
#define VSP_I_SELDOM static __device__ __attribute__((noinline))
#define VSP_I_KERNEL extern "C" __global__
#define VSP_I_KERNEL_OF(team) VSP_I_KERNEL void __launch_bounds__(team, 4)

struct vsp_i_any {
    char *pointer;
    template <typename T> __device__ operator T *() const
    {
        return (T *)pointer;
    }
};
#define VSP_I_ANY(pointer) (vsp_i_any{(char *)(pointer)})

#define VSP_I_MEMBER_ID threadIdx.x
#define VSP_I_MEMBERS blockDim.x
#define VSP_I_TEAM_ID blockIdx.x
#define VSP_I_TEAMS gridDim.x
#define VSP_I_BARRIER() __syncthreads()

#define VSP_I_ATOMICS(name, call, wide)                                                                                \
    template <typename T, typename V> VSP_I_INLINE T vsp_i_atomic_##name(T *pointer, V value)                          \
    {                                                                                                                  \
        return call(pointer, (T)value);                                                                                \
    }                                                                                                                  \
    template <typename V> VSP_I_INLINE int64_t vsp_i_atomic_##name(int64_t *pointer, V value)                          \
    {                                                                                                                  \
        return (int64_t)call((wide *)pointer, (wide)(int64_t)value);                                                   \
    }
VSP_I_ATOMICS(add, atomicAdd, uint64_t)
VSP_I_ATOMICS(min, atomicMin, int64_t)
VSP_I_ATOMICS(max, atomicMax, int64_t)
VSP_I_ATOMICS(bits_and, atomicAnd, uint64_t)
VSP_I_ATOMICS(bits_or, atomicOr, uint64_t)
VSP_I_ATOMICS(bits_xor, atomicXor, uint64_t)
#define VSP_I_ATOMIC(name, pointer, value) vsp_i_atomic_##name(pointer, value)
#define VSP_I_SET_ONCE(pointer, value) atomicCAS(pointer, 0U, value)

#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define FLT_MAX 3.402823466e+38f
#define FLT_MIN 1.175494351e-38f
#define FLT_EPSILON 1.192092896e-7f
#define DBL_MAX 1.7976931348623157e308
#define DBL_MIN 2.2250738585072014e-308
#define DBL_EPSILON 2.2204460492503131e-16
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295U
#define M_PI 3.14159265358979323846
#define M_E 2.7182818284590452354
#define M_SQRT2 1.41421356237309504880

/* Ordinary names in C, and a keyword that C++ lacks. */
#define class vsp_i_class
#define delete vsp_i_delete
#define new vsp_i_new
#define private vsp_i_private
#define template vsp_i_template
#define this vsp_i_this
#define restrict __restrict__

#endif

typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;

#define INT8_MAX 127
#define INT8_MIN (-128)
#define UINT8_MAX 255
#define INT16_MAX 32767
#define INT16_MIN (-32768)
#define UINT16_MAX 65535
#define INT32_MAX 2147483647
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX 4294967295U
#define INT64_MAX ((int64_t)9223372036854775807L)
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX (~(uint64_t)0)
#define VSP_NO_TIME INT64_MIN

#define VSP_I_THREAD (VSP_I_TEAM_ID * VSP_I_MEMBERS + VSP_I_MEMBER_ID)
#define VSP_I_THREADS (VSP_I_TEAMS * VSP_I_MEMBERS)

/* A thread's part of a loop from 0 to `end`, which the whole grid shares. */
#ifdef VSP_I_ON_CORES
#define VSP_I_SHARE(end) (((end) + VSP_I_THREADS - 1) / VSP_I_THREADS)
#define VSP_I_OWN_FIRST(end) (VSP_I_THREAD * VSP_I_SHARE(end))
#define VSP_I_OWN_END(end) vsp_min((VSP_I_THREAD + 1) * VSP_I_SHARE(end), (uint32_t)(end))
#define VSP_I_OWN_STRIDE 1
#else
#define VSP_I_OWN_FIRST(end) VSP_I_THREAD
#define VSP_I_OWN_END(end) (end)
#define VSP_I_OWN_STRIDE VSP_I_THREADS
#endif
#define VSP_I_EACH_OF_GRID(i, end)                                                                                     \
    for (uint32_t i = VSP_I_OWN_FIRST(end), vsp_i_end_##i = VSP_I_OWN_END(end); i < vsp_i_end_##i;                     \
         i += VSP_I_OWN_STRIDE)

#define VSP_I_PLAIN_ADD(pointer, value) VSP_I_ATOMIC(add, pointer, value)
#define vsp_atomic_min(pointer, value) VSP_I_ATOMIC(min, pointer, value)
#define vsp_atomic_max(pointer, value) VSP_I_ATOMIC(max, pointer, value)
#define vsp_atomic_and(pointer, value) VSP_I_ATOMIC(bits_and, pointer, value)
#define vsp_atomic_or(pointer, value) VSP_I_ATOMIC(bits_or, pointer, value)
#define vsp_atomic_xor(pointer, value) VSP_I_ATOMIC(bits_xor, pointer, value)
#ifdef __OPENCL_VERSION__
#define atom_bits_and atom_and
#define atom_bits_or atom_or
#define atom_bits_xor atom_xor
#endif
