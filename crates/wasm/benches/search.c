/* The search of examples/nearest.c, over one file. The pattern is the file's first LENGTH numbers. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "../../../examples/nearest.h"

int main(int argc, char **argv) {
    FILE *file = argc == 3 ? fopen(argv[1], "rb") : NULL;
    if (!file) return 2;
    fseek(file, 0, SEEK_END);
    size_t count = (size_t)ftell(file) / sizeof(double), length = (size_t)atoi(argv[2]);
    double *numbers = malloc(count * sizeof *numbers), bound = INFINITY;
    rewind(file);
    if (fread(numbers, sizeof *numbers, count, file) != count) return 1;
    long offset = find_nearest(numbers + length, count - 2 * length + 1, numbers, length, &bound);
    printf("%ld %.6f\n", offset, bound);
    return 0;
}
