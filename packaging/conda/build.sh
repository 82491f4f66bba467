#!/bin/bash
# conda-forge's StarPU lacks the patches of scripts/starpu/, so the package carries its own.
set -euo pipefail

# It isn't valid C23, which is the default from GCC 15 on.
starpu=$(CFLAGS="$CFLAGS -std=gnu17" VESPER_CACHE=$SRC_DIR/cache scripts/build-starpu lean)
private=$PREFIX/lib/vesper/starpu
mkdir -p "$private/lib"
cp -a "$starpu/include" "$private"
cp -a "$starpu"/lib/libstarpu*.so* "$private/lib"

./autogen.sh
./configure "--prefix=$PREFIX" "--with-starpu-moved-to=$private" "CFLAGS=$CFLAGS -O3" \
    "PKG_CONFIG_PATH=$starpu/lib/pkgconfig:$PREFIX/lib/pkgconfig:$PREFIX/share/pkgconfig"
make "-j$CPU_COUNT" install "EXTRAS=$PREFIX" "EXTRAS_CXX=$CXX"
rm "$PREFIX/lib/libvesper.la"
realpath --relative-to="$SP_DIR" "$PREFIX/lib/vesper/python" >"$SP_DIR/vesper.pth"
