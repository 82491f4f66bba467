ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -DCL_TARGET_OPENCL_VERSION=120 -I$(srcdir)/include -I$(srcdir)/src $(GLIB_CFLAGS)
# Contraction would round differently from one processor to the next.
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wno-missing-field-initializers $(WERROR) -ffp-contract=off -fno-math-errno \
    -fvisibility=hidden
# The symbol tells the library that a plugin is Vesper's own: see code_is_vespers().
PLUGIN_FLAGS = -module -avoid-version -shared -Wl,--no-undefined -Wl,--defsym=vsp_i_comes_with_vesper=1

plugindir = $(libdir)/vesper

include_HEADERS = include/vesper.h
pkginclude_HEADERS = $(addprefix include/vesper/,$(notdir $(wildcard $(srcdir)/include/vesper/*.h)))

bin_PROGRAMS =
plugin_LTLIBRARIES =
EXTRA_DIST = \
    .ci .clang-format .clang-tidy CHANGELOG.md CONTRIBUTING.md README.md autogen.sh $(BENCH_FILES) docs examples pyproject.toml \
    quickstart scripts tests

# libtool links the plugins again as it installs them, against the installed library.
install_plugins = install-pluginLTLIBRARIES
$(install_plugins): install-libLTLIBRARIES

include src/local.am
include codelets/local.am
include tests/local.am
include tests/cuda-stand-in/local.am
include tests/fuzz/local.am
include bench/local.am
include packaging/local.am
