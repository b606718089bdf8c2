// An exception from xerbla_, which is how Octave leaves it, reaches the caller of dgemm_.
#include <cstddef>

#include "check.h"

extern "C" void dgemm_(const char *, const char *, const int *, const int *, const int *,
                       const double *, const double *, const int *, const double *, const int *,
                       const double *, double *, const int *);

extern "C" void xerbla_(const char *, const int *position, std::size_t) { throw *position; }

int main() {
    const int one = 1, negative = -1;
    const double x = 1;
    double c = 0;
    int caught = 0;
    try {
        dgemm_("N", "N", &one, &negative, &one, &x, &x, &one, &x, &one, &x, &c, &one);
    } catch (int position) {
        caught = position;
    }
    CHECK(caught == 4 && c == 0);
}
