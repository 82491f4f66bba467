# make && vesper run job.ini
# The CUDA code is left out where Vesper was built without it.

PKG_CONFIG ?= pkg-config
FLAGS := $(shell $(PKG_CONFIG) --cflags vesper) $(shell $(PKG_CONFIG) --variable=starpu_cflags vesper)
LIBS := $(shell $(PKG_CONFIG) --libs vesper) $(shell $(PKG_CONFIG) --variable=starpu_libs vesper)
NVCC ?= $(shell $(PKG_CONFIG) --variable=nvcc vesper)

signals.so: signals.c clip.c $(if $(NVCC),kernels.o)
	$(CC) -O3 -shared -fPIC $(FLAGS) -o $@ $^ $(LIBS) $(if $(NVCC),-lstdc++)

kernels.o: kernels.cu
	$(NVCC) -O3 -Xcompiler -fPIC $(filter-out -f%,$(FLAGS)) -c -o $@ $<
