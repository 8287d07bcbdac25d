#!/bin/sh
# Written by cudafix: a compiler with its launcher and flags, for tools that take only one program.
PATH=@FIRST_ON_PATH@$PATH
exec @COMMAND@ "$@"
