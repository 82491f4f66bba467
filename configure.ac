AC_PREREQ([2.69])
AC_INIT([Vesper], [0.1.0], [], [vesper])
AC_CONFIG_SRCDIR([include/vesper.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

: "${CFLAGS=-O3 -g}"
AC_USE_SYSTEM_EXTENSIONS
AC_PROG_CC
AM_PROG_AR
AC_SYS_LARGEFILE
LT_INIT([disable-static])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])
AC_ARG_VAR([PYTHON], [a Python with pytest, NumPy and h5py, for the tests and benchmarks])
AC_PATH_PROG([PYTHON], [python3], [python3], [/usr/bin$PATH_SEPARATOR$PATH])

PKG_CHECK_MODULES([GLIB], [glib-2.0 >= 2.70 gmodule-no-export-2.0])
PKG_CHECK_MODULES([CORE], [json-glib-1.0 sqlite3 zlib libdeflate hwloc >= 2.0])
PKG_CHECK_MODULES([STARPU], [starpu-1.4], [],
    [AC_MSG_ERROR([StarPU 1.4 was not found. ./quickstart build makes one; or add yours to PKG_CONFIG_PATH.])])
# The first has escaped quotes that only StarPU's own sources need. The rest are system headers to us.
STARPU_CFLAGS=$(echo " $STARPU_CFLAGS" | sed 's/ -DSTARPU_OPENCL_DATADIR=[[^ ]]*//; s/ -I/ -isystem /g')
starpu_libdir=$($PKG_CONFIG --variable=libdir starpu-1.4)
starpu_prefix=$($PKG_CONFIG --variable=prefix starpu-1.4)
AC_ARG_WITH([starpu-moved-to], [AS_HELP_STRING([--with-starpu-moved-to=DIR],
    [the prefix that a package will have this StarPU in])], [], [with_starpu_moved_to=$starpu_prefix])
as_installed() {
    echo "$[]1" | sed "s|$starpu_prefix|$with_starpu_moved_to|g"
}
STARPU_LIBS="-L$starpu_libdir -Wl,-rpath,$(as_installed "$starpu_libdir") -lstarpu-1.4"
AC_SUBST([INSTALLED_STARPU_CFLAGS], ["$(as_installed "$STARPU_CFLAGS")"])
AC_SUBST([INSTALLED_STARPU_LIBS], ["$(as_installed "$STARPU_LIBS")"])

saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $STARPU_CFLAGS"
VSP_BACKEND([cuda], [CUDA], [CUDA])
VSP_BACKEND([opencl], [OPENCL], [OpenCL])
VSP_STARPU_FEATURE([fxt], [FXT])
AC_MSG_CHECKING([whether StarPU leaves other jobs' GPUs alone])
AC_PREPROC_IFELSE([AC_LANG_SOURCE([[
#include <starpu.h>
#if (defined STARPU_USE_CUDA || defined STARPU_USE_OPENCL) && !defined STARPU_KEEPS_TO_LISTED_DEVICES
#error
#endif
]])], [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])
    AC_MSG_ERROR([this StarPU opens or resets every GPU of the machine. Apply scripts/starpu/*.patch to it, or use scripts/build-starpu.])])
VSP_STARPU_FEATURE([mpi], [MPI])
CPPFLAGS=$saved_CPPFLAGS

AC_ARG_WITH([mpi], [AS_HELP_STRING([--without-mpi], [leave the MPI module out])])
AS_IF([test "$with_mpi" = no], [have_mpi=no])
AS_IF([test "$have_mpi" = yes], [PKG_CHECK_MODULES([MPI], [mpi-c], [],
    [PKG_CHECK_MODULES([MPI], [ompi-c], [], [PKG_CHECK_MODULES([MPI], [mpich], [], [have_mpi=no])])])])
MPI_CFLAGS=$(echo " $MPI_CFLAGS" | sed 's/ -I/ -isystem /g')
AM_CONDITIONAL([HAVE_MPI], [test "$have_mpi" = yes])
AS_IF([test "$have_fxt" = yes], [PKG_CHECK_MODULES([FXT], [fxt], [], [have_fxt=no])])
AS_IF([test "$have_fxt" = yes], [AC_DEFINE([HAVE_FXT], [1], [Whether traces include StarPU's own.])])
AM_CONDITIONAL([HAVE_FXT], [test "$have_fxt" = yes])
AS_IF([test "$have_opencl" = yes], [PKG_CHECK_MODULES([OPENCL], [OpenCL])])
AS_IF([test "$have_cuda" = yes], [
    cuda_home=$("$srcdir/scripts/find-cuda") || AC_MSG_ERROR([StarPU has CUDA, but there is no toolkit. Set CUDA_HOME.])
    cuda_libdir=$("$srcdir/scripts/find-cuda" --libdir)
    AC_DEFINE_UNQUOTED([CUDA_LIBDIR], ["$cuda_libdir"], [Where NVRTC was when Vesper was built.])
    nvrtc_soname=$("$srcdir/scripts/find-cuda" --nvrtc) || AC_MSG_ERROR([the CUDA toolkit in $cuda_home has no NVRTC.])
    AC_DEFINE_UNQUOTED([NVRTC_SONAME], ["$nvrtc_soname"], [The name of NVRTC's library.])
    AC_SUBST([NVRTC_SONAME], ["$nvrtc_soname"])
    cuda_version=$(sed -n 's/^#define CUDA_VERSION //p' "$cuda_home/include/cuda.h")
    AS_IF([test "$cuda_version" -lt 11020], [AC_MSG_ERROR([Vesper needs CUDA 11.2 or later.])])
    AC_SUBST([CUDA_MAJOR], [$((cuda_version / 1000))])
    AC_SUBST([CUDA_MINOR], [$((cuda_version % 1000 / 10))])
    AC_SUBST([NVCC], ["$cuda_home/bin/nvcc"])
    AC_SUBST([CUDA_LIBS], ["-L$cuda_libdir -Wl,-rpath,$cuda_libdir -lcudart"])
])

AC_ARG_WITH([cairo], [AS_HELP_STRING([--without-cairo], [leave plots out])])
have_cairo=no
AS_IF([test "$with_cairo" != no], [PKG_CHECK_MODULES([CAIRO], [cairo cairo-svg cairo-png], [have_cairo=yes])])
AM_CONDITIONAL([HAVE_CAIRO], [test "$have_cairo" = yes])

AC_ARG_WITH([hdf5], [AS_HELP_STRING([--without-hdf5], [leave the HDF5 module out])])
have_hdf5=no
AS_IF([test "$with_hdf5" != no],
    [PKG_CHECK_MODULES([HDF5], [hdf5 >= 1.10.5 blosc libzstd liblz4 liblzf libdeflate], [have_hdf5=yes])])
# Later releases give some names other parameters.
HDF5_CFLAGS="$HDF5_CFLAGS -DH5_USE_110_API"
AM_CONDITIONAL([HAVE_HDF5], [test "$have_hdf5" = yes])

AC_ARG_WITH([zmq], [AS_HELP_STRING([--without-zmq], [leave the ZeroMQ module out])])
have_zmq=no
AS_IF([test "$with_zmq" != no], [PKG_CHECK_MODULES([ZMQ], [libzmq >= 4.3], [have_zmq=yes], [have_zmq=no])])
AM_CONDITIONAL([HAVE_ZMQ], [test "$have_zmq" = yes])

AC_ARG_WITH([monitor], [AS_HELP_STRING([--without-monitor], [leave the module of the monitor out])])
have_monitor=no
AS_IF([test "$with_monitor" != no],
    [PKG_CHECK_MODULES([MONITOR], [libmicrohttpd >= 0.9.73 json-glib-1.0 >= 1.6], [have_monitor=yes], [have_monitor=no])])
AM_CONDITIONAL([HAVE_MONITOR], [test "$have_monitor" = yes])

AC_PATH_PROG([HELP2MAN], [help2man])
AS_IF([test -n "$HELP2MAN" && test "$cross_compiling" = no], [have_man=yes], [have_man=no])
AM_CONDITIONAL([HAVE_MAN], [test "$have_man" = yes])

AC_CONFIG_FILES([Makefile vesper.pc packaging/VesperConfig.cmake packaging/VesperConfigVersion.cmake])
AC_OUTPUT

cat <<EOT

Vesper $PACKAGE_VERSION, to be installed in $prefix

  StarPU   $($PKG_CONFIG --modversion starpu-1.4), in $starpu_libdir
  CUDA     $have_cuda
  OpenCL   $have_opencl
  HDF5     $have_hdf5
  plots    $have_cairo
  FxT      $have_fxt
  MPI      $have_mpi
  ZeroMQ   $have_zmq
  monitor  $have_monitor
  man      $have_man

EOT
