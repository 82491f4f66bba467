#!/bin/sh
# Makes ./configure in a checkout. A release tarball has it already.
set -e
cd "$(dirname "$0")"
exec autoreconf --install
