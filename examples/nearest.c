/* Searches the data files in one directory for nearest.tcl, which says how to build and run it.
 *
 * Its arguments are the directory and the numbers of the pattern. It reports each better match to its
 * parent, and its parent sends it better bounds from other hosts. */
#include <dirent.h>
#include <limits.h>
#include <math.h>
#include <wayfare.h>

#include "nearest.h"

enum { MATCH = 2, BOUND = 3 }; /* the codes of messages to and from the parent */
enum { BATCH_SIZE = 65536 };   /* the values read between two polls of the mailbox */

static double *pattern, *series, bound = INFINITY;
static size_t length;

/* The parent is notified of a nonzero exit status. After a denial it also gets the `wayfare allow` line. */
static void exit_with_error(const char *path) {
    perror(path);
    exit(1);
}

static void receive_bounds(void) {
    agent_message message;
    while (agent_receive(&message, agent_parent(), 0) == 0) {
        /* An equal match must still be reported, so that ties are broken deterministically. */
        if (message.code == BOUND) bound = fmin(bound, nextafter(atof(message.text), INFINITY));
        agent_message_free(&message);
    }
}

static void search_file(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) exit_with_error(path);
    size_t buffered_count = 0, count;
    for (long long start = 0; (count = fread(series + buffered_count, sizeof *series, BATCH_SIZE, file)) > 0;) {
        buffered_count += count;
        if (buffered_count < length) continue;
        receive_bounds();
        size_t offset_count = buffered_count - length + 1;
        long offset = find_nearest(series, offset_count, pattern, length, &bound);
        if (offset >= 0) {
            char text[PATH_MAX + 64];
            snprintf(text, sizeof text, "%.17g %lld %s", bound, start + offset, path);
            agent_send(agent_parent(), MATCH, text);
        }
        /* A match may begin in this batch and end in the next. */
        buffered_count -= offset_count;
        memmove(series, series + offset_count, buffered_count * sizeof *series);
        start += offset_count;
    }
    if (ferror(file)) exit_with_error(path);
    fclose(file);
}

int main(int argc, char **argv) {
    if (argc < 3 || !agent_parent()) {
        fputs("this agent is started by nearest.tcl\n", stderr);
        return 2;
    }
    length = (size_t)argc - 2;
    pattern = malloc(length * sizeof *pattern);
    series = malloc((BATCH_SIZE + length) * sizeof *series);
    for (size_t i = 0; i < length; i++) pattern[i] = atof(argv[i + 2]);

    DIR *directory = opendir(argv[1]);
    if (!directory) exit_with_error(argv[1]);
    for (struct dirent *entry; (errno = 0, entry = readdir(directory));) {
        const char *extension = strrchr(entry->d_name, '.');
        if (extension && strcmp(extension, ".f64") == 0) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s/%s", argv[1], entry->d_name);
            search_file(path);
        }
    }
    if (errno) exit_with_error(argv[1]);
    return 0;
}
