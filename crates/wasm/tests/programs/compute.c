/* Loops, branches and calls of many shapes, with no call to the host until the end. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t state = 1;

static unsigned next_random(unsigned bound) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(state >> 33) % bound;
}

static int compare_ints(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static int ackermann(int m, int n) {
    return m == 0 ? n + 1 : ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1));
}

static double run_nested_branches(void) {
    double sum = 0;
    float part = 1;
    for (int round = 0; round < 60; round++) {
        for (int i = 0; i < 20; i++) {
            switch (next_random(7)) {
            case 0: continue;
            case 1: sum += part; break;
            case 2: while (next_random(3)) part = part / 2 + 1; break;
            case 3: if (next_random(4) == 0) goto next; break;
            case 4: sum -= i; break;
            default: do sum *= 0.75; while (next_random(2));
            }
            if (sum > 1e9) return sum;
        }
        sum += 3;
    next:;
    }
    return sum;
}

int main(void) {
    int *numbers = NULL;
    uint64_t hash = 0;
    for (int i = 0; i < 100; i++) {
        /* This makes the memory grow several times. */
        numbers = realloc(numbers, (i + 1) * 20000);
        numbers[i] = (int)next_random(1000);
    }
    qsort(numbers, 100, sizeof *numbers, compare_ints);
    for (int i = 0; i < 100; i++) hash = hash * 31 + (uint64_t)numbers[i];
    printf("%llu %d %.17g\n", (unsigned long long)hash, ackermann(2, 30), run_nested_branches());
    return 0;
}
