/* Finds the subsequence of a series that is closest to a pattern. */
#include <stddef.h>

/* Compares `pattern` with `series` at `offset_count` offsets. Returns the offset with the smallest
 * sum of squared differences and stores that sum in `bound`, or returns -1 if no sum is below `bound`.
 * An offset is abandoned once its sum reaches the bound, so a low bound saves most of the work. */
static long find_nearest(const double *series, size_t offset_count, const double *pattern, size_t length,
                         double *bound) {
    long best_offset = -1;
    double best_sum = *bound;
    for (size_t offset = 0; offset < offset_count; offset++) {
        double sum = 0;
        for (size_t i = 0; i < length && sum < best_sum; i++) {
            double difference = series[offset + i] - pattern[i];
            sum += difference * difference;
        }
        if (sum < best_sum) {
            best_sum = sum;
            best_offset = (long)offset;
        }
    }
    *bound = best_sum;
    return best_offset;
}
