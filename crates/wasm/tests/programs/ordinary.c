/* An ordinary program, which prints the same on any POSIX system. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SHOW(value) printf("%s = %lld\n", #value, (long long)(value))
#define FAILS(call, error) printf("%s gives %s: %d\n", #call, #error, (call) < 0 && errno == error)

static void test_streams(void) {
    char line[32];
    FILE *file = fopen("notes", "w");
    fputs("one\ntwo\n", file);
    SHOW(fclose(file));
    file = fopen("notes", "a+");
    fputs("three\n", file);
    SHOW(fseek(file, 4, SEEK_SET));
    while (fgets(line, sizeof line, file)) fputs(line, stdout);
    SHOW(ftell(file));
    SHOW(getchar());
    SHOW(freopen("notes", "r", stdin) != NULL);
    SHOW(getchar());
    SHOW(isatty(1));
}

static void test_descriptors(void) {
    char bytes[8] = "";
    struct stat metadata;
    int file = open("notes", O_RDWR);
    struct pollfd watch = {file, POLLIN, 0};
    SHOW(pwrite(file, "TWO", 3, 4));
    SHOW(pread(file, bytes, 6, 1));
    puts(bytes);
    SHOW(lseek(file, 0, SEEK_CUR));
    SHOW(lseek(file, -2, SEEK_END));
    SHOW(poll(&watch, 1, 60000));
    SHOW(ftruncate(file, 5));
    SHOW(fstat(file, &metadata) + metadata.st_size);
    SHOW((fcntl(file, F_GETFL) & O_ACCMODE) == O_RDWR);
    SHOW(close(file));
    FAILS(close(file), EBADF);
    FAILS(write(open("notes", O_RDONLY), "x", 1), EBADF);
    FAILS(open("notes", O_WRONLY | O_CREAT | O_EXCL, 0666), EEXIST);
    FAILS(open("nothing", O_RDONLY), ENOENT);
    FAILS(open("notes", O_RDONLY | O_DIRECTORY), ENOTDIR);
}

static void test_paths(void) {
    char target[16] = "";
    struct stat metadata;
    struct timespec times[2] = {{1000, 0}, {2000, 0}};
    struct dirent **entries;
    SHOW(mkdir("box", 0777));
    SHOW(rename("notes", "box/caf\xc3\xa9"));
    SHOW(link("box/caf\xc3\xa9", "box/hard"));
    SHOW(symlink("hard", "box/soft"));
    SHOW(readlink("box/soft", target, sizeof target));
    SHOW(utimensat(AT_FDCWD, "box/soft", times, 0));
    SHOW(stat("box/soft", &metadata) + metadata.st_mtime + metadata.st_nlink);
    SHOW(lstat("box/soft", &metadata) + S_ISLNK(metadata.st_mode));
    FAILS(open("box/soft", O_RDONLY | O_NOFOLLOW), ELOOP);
    SHOW(faccessat(open("box", O_RDONLY | O_DIRECTORY), "hard", F_OK, 0));
    for (int count = scandir("box", &entries, NULL, alphasort); count-- > 0;) puts(entries[count]->d_name);
    FAILS(rmdir("box"), ENOTEMPTY);
    FAILS(rmdir("box/hard"), ENOTDIR);
    FAILS(unlink("box"), EISDIR);
    SHOW(unlink("box/hard") + unlink("box/soft") + remove("box/caf\xc3\xa9") + remove("box"));
    FAILS(access("box", F_OK), ENOENT);
}

static void test_clocks_and_entropy(void) {
    struct timespec before, after;
    char first[64], second[64];
    SHOW(time(NULL) > 1700000000);
    SHOW(clock_getres(CLOCK_MONOTONIC, &before) + clock_gettime(CLOCK_MONOTONIC, &before));
    SHOW(usleep(3000) + clock_gettime(CLOCK_MONOTONIC, &after));
    SHOW((after.tv_sec - before.tv_sec) * 1000000000LL + after.tv_nsec - before.tv_nsec >= 3000000);
    SHOW(getentropy(first, 64) + getentropy(second, 64));
    SHOW(memcmp(first + 56, second + 56, 8) != 0);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) printf("[%s]\n", argv[i]);
    test_streams();
    test_descriptors();
    test_paths();
    test_clocks_and_entropy();
    return 0;
}
