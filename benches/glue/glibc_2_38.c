/* The two functions that conda-forge's LIBXSMM 2.0 wants from glibc 2.38. They differ from the
 * older ones only in reading binary literals, which LIBXSMM's settings do not use. */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

long __isoc23_strtol(const char *text, char **end, int base) { return strtol(text, end, base); }

int __isoc23_sscanf(const char *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int matched = vsscanf(text, format, arguments);
    va_end(arguments);
    return matched;
}
