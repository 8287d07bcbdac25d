/* Written by cudafix: a header that old code uses without including it. */
#ifdef @GUARD@
#include <@HEADER@>
#endif
