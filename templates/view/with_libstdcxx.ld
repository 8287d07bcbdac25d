/* A linker script: this library needs the newer libstdc++ beside it, which a compiler would not pick by itself. */
INPUT(@SONAME@ libstdc++.so.6)
