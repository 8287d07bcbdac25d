#!/bin/sh
# Written by cudafix: the host compiler, with $CUDAFIX_CXX_FLAGS after a build's own flags for each C++ file.
flags=
for word do
    case $word in
        # Only nvcc names the language, and it has been given the flags itself.
        -x) flags=; break ;;
        *.cpp|*.cc|*.cxx|*.c++|*.C) flags=${CUDAFIX_CXX_FLAGS-} ;;
    esac
done
set -f
exec @COMPILER@ "$@" $flags
