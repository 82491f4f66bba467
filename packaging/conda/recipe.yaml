# scripts/build-conda builds it.
package:
  name: vesper-hep
  version: 0.1.0

source:
  path: ../..

build:
  script:
    file: build.sh
    env:
      VESPER_STARPU_TARBALL: ${{ env.get("VESPER_STARPU_TARBALL", default="") }}

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - autoconf
    - automake
    - libtool
    - make
    - patch
    - pkg-config
  host:
    - blosc
    - cairo
    - expat
    - glib
    - hdf5
    - json-glib
    - libarrow 24.*
    - libdeflate
    - libhwloc
    - liblzf
    - libparquet 24.*
    - libsqlite
    - lz4-c
    - ocl-icd
    - opencl-headers
    - python
    - root_base 6.40.*
    - xorg-xorgproto
    - zlib
    - zstd
  run:
    - numpy
    - python
  # ROOT and Arrow are large, and only their own files need them.
  ignore_run_exports:
    from_package: [libarrow, libparquet, root_base]
  run_constraints:
    - libarrow 24.*
    - libparquet 24.*
    - root_base 6.40.*

tests:
  - script:
      - python -c "import vesper"
      - vesper run $PREFIX/share/doc/vesper/examples/timepix/job.ini -P output.file=clusters.h5
      - vesper dump clusters.h5 > clusters.csv

about:
  summary: Event processing for particle detectors, on CPU cores and OpenCL devices
  license: LGPL-2.1-or-later
  license_file: COPYING
