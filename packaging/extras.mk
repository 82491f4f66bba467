# The modules for ROOT, Arrow and ONNX Runtime, and the Python package. They are built if the build folder has a link `extras` to a
# prefix with those libraries, their C++ compiler and a Python, which `./quickstart extras` makes. Automake doesn't read
# this file, so that the link can come and go without configuring again. A package that is built inside such a prefix
# sets EXTRAS instead.

EXTRAS = $(realpath extras)
EXTRAS_CXX = $(EXTRAS)/bin/c++
EXTRAS_PYTHON = $(if $(EXTRAS),$(wildcard $(EXTRAS)/bin/python))

root_LIBRARIES = -lROOTNTuple -lTree -lHist -lRIO -lThread -lCore -lzstd -ldeflate
arrow_LIBRARIES = -lparquet -larrow
CXX_MODULES = $(if $(EXTRAS),$(if $(wildcard $(EXTRAS)/include/TTree.h),root) $(if $(wildcard $(EXTRAS)/include/parquet),arrow))
module_objects = $(patsubst $(srcdir)/src/formats/%,modules/%.o,$(wildcard $(addprefix $(srcdir)/src/formats/$1/*.,c cpp)))
ONNX_HEADERS = $(if $(EXTRAS),$(dir $(firstword $(wildcard $(addprefix $(EXTRAS)/include/, \
    onnxruntime/core/session/onnxruntime_c_api.h onnxruntime/onnxruntime_c_api.h onnxruntime_c_api.h)))))
ONNX_CPPFLAGS = $(if $(ONNX_HEADERS),-isystem $(ONNX_HEADERS))
ONNX_LIBS = $(EXTRAS)/lib/libonnxruntime.so -Wl,-rpath,$(EXTRAS)/lib
ONNX_OBJECTS = $(if $(ONNX_HEADERS),$(patsubst $(srcdir)/src/%,modules/%.o,$(wildcard $(srcdir)/src/inference/*.c)))
MODULE_FILES = $(foreach name,$(CXX_MODULES),$(if $(call module_objects,$(name)),modules/$(name).so)) \
    $(if $(ONNX_OBJECTS),modules/onnx.so)
MODULE_CPPFLAGS = $(AM_CPPFLAGS) $(CPPFLAGS) -MMD -MP -fPIC
MODULE_CXXFLAGS = -std=c++20 -isystem $(EXTRAS)/include $(filter-out -std=%,$(AM_CFLAGS)) -fvisibility-inlines-hidden
# As PLUGIN_FLAGS, which are libtool's.
LINK_MODULE = $(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,--defsym=vsp_i_comes_with_vesper=1 -o $@

modules/%.c.o: $(srcdir)/src/formats/%.c
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(CC) $(MODULE_CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) -c -o $@ $<

# Debugging information for ROOT's and Arrow's templates would double the time.
modules/%.cpp.o: $(srcdir)/src/formats/%.cpp
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(EXTRAS_CXX) $(MODULE_CPPFLAGS) $(MODULE_CXXFLAGS) $(CFLAGS) -g1 -c -o $@ $<

modules/root.so: $(call module_objects,root)
modules/arrow.so: $(call module_objects,arrow)
modules/%.so: | libvesper.la
	$(AM_V_CCLD)$(LINK_MODULE) $(filter %.o,$^) -Wl,--no-undefined,--as-needed -L.libs -lvesper $(GLIB_LIBS) -lm \
	    $(patsubst -l%,$(EXTRAS)/lib/lib%.so,$($*_LIBRARIES) -lstdc++) -Wl,-rpath,$(EXTRAS)/lib

modules/inference/%.c.o: $(srcdir)/src/inference/%.c
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(CC) $(MODULE_CPPFLAGS) $(ONNX_CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) -c -o $@ $<

# A RUNPATH yields to LD_LIBRARY_PATH, which is how a user puts a build with CUDA in the library's place.
modules/onnx.so: $(ONNX_OBJECTS) | libvesper.la
	$(AM_V_CCLD)$(LINK_MODULE) $^ -Wl,--no-undefined,--enable-new-dtags -L.libs -lvesper $(GLIB_LIBS) -lm $(ONNX_LIBS)

ifneq ($(ONNX_HEADERS),)
bench: helpers/onnx-peer
helpers/onnx-peer: $(srcdir)/bench/onnx_peer.c
	$(AM_V_CCLD)$(BUILD_HELPER) $(ONNX_CPPFLAGS) $< $(GLIB_LIBS) $(ONNX_LIBS)
CLEANFILES += helpers/onnx-peer
endif

PYTHON_SOURCES = $(wildcard $(srcdir)/python/vesper/*.py $(srcdir)/python/vesper/*.pyi $(srcdir)/python/vesper/py.typed)
PYTHON_OBJECTS = $(patsubst $(srcdir)/%,modules/%.o,$(wildcard $(srcdir)/python/*.c))
PYTHON_CPPFLAGS = -DPy_LIMITED_API=0x030A0000 \
    -isystem $(shell $(EXTRAS_PYTHON) -Ic 'import sysconfig; print(sysconfig.get_path("include"))')
PYTHON_FILES = $(if $(EXTRAS_PYTHON),$(PYTHON_SOURCES) $(if $(PYTHON_OBJECTS),modules/_native.abi3.so))
packagedir = $(plugindir)/python/vesper

modules/python/%.c.o: $(srcdir)/python/%.c
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(CC) $(MODULE_CPPFLAGS) $(PYTHON_CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) -c -o $@ $<

modules/_native.abi3.so: $(PYTHON_OBJECTS) | libvesper.la
	$(AM_V_CCLD)$(LINK_MODULE) $^ -L.libs -lvesper $(GLIB_LIBS) -lm '-Wl,-rpath,$$ORIGIN/../../..:$(libdir)'

-include $(wildcard modules/*/*.d)

all-local stage.stamp: $(MODULE_FILES) $(PYTHON_FILES)

install-extras: $(MODULE_FILES) $(PYTHON_FILES)
ifneq ($(strip $(MODULE_FILES)),)
	$(MKDIR_P) '$(DESTDIR)$(plugindir)/modules'
	$(INSTALL_PROGRAM) $(MODULE_FILES) '$(DESTDIR)$(plugindir)/modules'
endif
ifneq ($(EXTRAS_PYTHON),)
	rm -rf '$(DESTDIR)$(packagedir)'
	$(MKDIR_P) '$(DESTDIR)$(packagedir)'
	$(INSTALL_DATA) $(PYTHON_FILES) '$(DESTDIR)$(packagedir)'
endif
# The core finds the prefix's newer libraries through the link. bin/python is that of a virtual environment, which sees
# the prefix's packages and Vesper's.
ifneq ($(and $(EXTRAS),$(realpath extras)),)
	$(MKDIR_P) '$(DESTDIR)$(plugindir)/modules' '$(DESTDIR)$(bindir)'
	ln -sfn '$(EXTRAS)/lib' '$(DESTDIR)$(plugindir)/modules/lib'
	$(EXTRAS_PYTHON) -Im venv --system-site-packages --without-pip '$(DESTDIR)$(plugindir)/python/environment'
	for site in '$(DESTDIR)$(plugindir)'/python/environment/lib/python*/site-packages; do \
	    echo ../../../.. >"$$site/vesper.pth"; done
	$(INSTALL_SCRIPT) '$(srcdir)/packaging/python' '$(DESTDIR)$(bindir)/python'
endif

uninstall-extras:
	$(if $(strip $(MODULE_FILES)),rm -f $(addprefix '$(DESTDIR)$(plugindir)'/,$(MODULE_FILES) modules/lib))
	$(if $(EXTRAS_PYTHON),rm -rf '$(DESTDIR)$(plugindir)/python')
	$(if $(realpath extras),rm -f '$(DESTDIR)$(bindir)/python')

.PHONY: install-extras uninstall-extras
