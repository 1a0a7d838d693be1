/* The agent API of Wayfare, for C and C++. It needs no library and no link flag:
 *
 *     clang --target=wasm32-wasi -O2 -I sdk/c agent.c -o agent.wasm
 *     wayfare pack agent.wasm -o packed.wasm
 *     wayfare run packed.wasm
 *
 * A function of type int returns a negative status on failure, and agent_error() the reason.
 * Strings are UTF-8. An address is an id such as "alpha/17", a network-wide name, or "HOST NAME".
 * A timeout is in seconds, or AGENT_FOREVER. docs/languages.md has the rest. */
#ifndef WAYFARE_H
#define WAYFARE_H

#ifndef __wasi__
#error "a Wayfare agent is compiled with --target=wasm32-wasi"
#endif

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    AGENT_CHILD = 1,            /* from agent_fork, in the copy */
    AGENT_UNREACHABLE = -1,     /* the host or the agent is unknown, or unreachable */
    AGENT_REFUSED = -2,         /* the destination rejected the request */
    AGENT_DENIED = -3,          /* the host's policy has no grant */
    AGENT_LIMIT = -4,           /* a resource or size limit was exceeded */
    AGENT_TIMEOUT = -5,         /* the timeout expired, with no effect */
    AGENT_LEFT_BEHIND = -6,     /* the meeting belongs to another host, or to one since restarted */
    AGENT_UNKNOWN_OUTCOME = -7, /* the host restarted, and can't tell whether it completed */
    AGENT_CLOSED = -8,          /* the other agent has closed the meeting */
    AGENT_INVALID = -9          /* an invalid argument */
};

#define AGENT_FOREVER (-1.0)

/* Free its strings with agent_message_free. */
typedef struct {
    char *from;
    int64_t code;
    char *text; /* NUL-terminated */
    size_t length;
    /* The message's origin, and how far this host has authenticated it. */
    char *owner, *server;
    int owner_authenticated, server_authenticated, confidence;
} agent_message;

/* ---- The imports, and helpers for them. Programs use only the agent_ functions below. ---- */

#define WAYFARE_IMPORT(name) __attribute__((import_module("wayfare"), import_name(#name))) int wayfare_##name

WAYFARE_IMPORT(accept)(int64_t milliseconds);
WAYFARE_IMPORT(checkpoint)(void);
WAYFARE_IMPORT(close)(int meeting);
WAYFARE_IMPORT(file)(const char *name, size_t);
WAYFARE_IMPORT(fork)(const char *host, size_t, int64_t milliseconds);
WAYFARE_IMPORT(getenv)(const char *name, size_t);
WAYFARE_IMPORT(hosts)(const char *tag, size_t);
WAYFARE_IMPORT(jump)(const char *host, size_t, int64_t milliseconds);
WAYFARE_IMPORT(kill)(const char *address, size_t);
WAYFARE_IMPORT(meet)(const char *address, size_t, int64_t milliseconds);
WAYFARE_IMPORT(name)(const char *name, size_t, int is_global);
WAYFARE_IMPORT(read)(int meeting, int64_t milliseconds);
WAYFARE_IMPORT(receive)(const char *from, size_t, int64_t milliseconds, int64_t metadata[4]);
WAYFARE_IMPORT(result)(const char *text, size_t);
WAYFARE_IMPORT(send)(const char *address, size_t, int64_t code, const char *text, size_t);
WAYFARE_IMPORT(sleep)(int64_t milliseconds);
WAYFARE_IMPORT(submit)(const char *host, size_t, const char *language, size_t, const void *code, size_t,
                       const char *args, size_t);
/* Returns the length of string `text_id`, and copies it to `buffer` if it fits in `capacity`. */
WAYFARE_IMPORT(text)(int text_id, char *buffer, size_t capacity);
WAYFARE_IMPORT(write)(int meeting, const char *text, size_t);

enum {
    WAYFARE_ID, WAYFARE_HOST, WAYFARE_ADDRESS, WAYFARE_ROOT, WAYFARE_PARENT, WAYFARE_HOME, WAYFARE_OWNER,
    WAYFARE_ERROR, WAYFARE_PEER, WAYFARE_TEXT, WAYFARE_PEER_OWNER, WAYFARE_PEER_SERVER
};

static inline size_t wayfare_get_length(const char *text) { return text ? strlen(text) : 0; }

#define WAYFARE_STRING(text) (text), wayfare_get_length(text)

static inline int64_t wayfare_to_milliseconds(double seconds) {
    if (seconds < 0 || seconds > 1e12) return -1;
    return seconds > 0 ? (int64_t)(seconds * 1000 + 0.999) : 0;
}

/* A host terminates an agent that exceeds its limit, so malloc fails only at the module's own maximum. */
static inline void *wayfare_allocate(size_t size) {
    void *block = malloc(size);
    if (!block) abort();
    return block;
}

static inline char *wayfare_copy_text(int text_id, size_t *length) {
    size_t size = (size_t)wayfare_text(text_id, NULL, 0);
    char *text = (char *)wayfare_allocate(size + 1);
    wayfare_text(text_id, text, size);
    text[size] = '\0';
    if (length) *length = size;
    return text;
}

static inline int wayfare_copy_text_on_success(int status, int text_id, char **text) {
    if (text) *text = status < 0 ? NULL : wayfare_copy_text(text_id, NULL);
    return status;
}

/* Returns an interned copy of string `text_id`. It is never freed, so it stays valid across jumps. */
static inline const char *wayfare_intern_text(int text_id) {
    static struct wayfare_interned {
        struct wayfare_interned *next;
        char *text;
    } *head;
    struct wayfare_interned *entry = head;
    char *text = wayfare_copy_text(text_id, NULL);
    while (entry && strcmp(entry->text, text) != 0) entry = entry->next;
    if (entry) {
        free(text);
        return entry->text;
    }
    entry = (struct wayfare_interned *)wayfare_allocate(sizeof *entry);
    entry->next = head;
    head = entry;
    return entry->text = text;
}

/* The linker's memory layout. `wayfare pack` reads this, and makes a stack overflow into the data
 * segment trap. */
extern char __data_end, __heap_base;
static const struct {
    char start[16];
    const char *data_end, *heap_base;
    char end;
} wayfare_layout = {"wayfare:layout:", &__data_end, &__heap_base, '.'};

/* Line-buffers stdout, so output reaches the log as a Tcl agent's does. The C library treats "/" as the
 * working directory, so that directory is given the distinct name "/.". */
extern char *__wasilibc_cwd;
__attribute__((constructor)) static void wayfare_initialize(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    /* The linker discards unreferenced symbols. */
    __asm__ volatile("" : : "r"(&wayfare_layout));
    if (strcmp(__wasilibc_cwd, "/") == 0) __wasilibc_cwd = (char *)"/.";
}

/* The hook of <wasi/libc-find-relpath.h>. Without it, "/a" and "a" would reach the host alike. */
int __wasilibc_find_relpath_alloc(const char *, const char **, char **, size_t *, int) __attribute__((weak));

int __wasilibc_find_relpath_alloc(const char *path, const char **prefix, char **out, size_t *capacity, int may_grow) {
    const int root_descriptor = 3;
    const char *start = *path == '/' || *path == '\0' ? "" : __wasilibc_cwd + 1;
    size_t size = strlen(start) + strlen(path) + 2;
    if (strncmp(path, "/.", 2) == 0 && (path[2] == '/' || path[2] == '\0')) path++;
    if (size > *capacity) {
        char *larger = may_grow ? (char *)realloc(*out, size) : NULL;
        if (!larger) {
            errno = may_grow ? ENOMEM : ERANGE;
            return -1;
        }
        *out = larger;
        *capacity = size;
    }
    strcat(strcat(strcpy(*out, start), *start ? "/" : ""), path);
    *prefix = "";
    return root_descriptor;
}

/* ---- Identity and location. These strings stay valid for the agent's lifetime. ---- */

static inline const char *agent_id(void) { return wayfare_intern_text(WAYFARE_ID); }
static inline const char *agent_host(void) { return wayfare_intern_text(WAYFARE_HOST); }
static inline const char *agent_address(void) { return wayfare_intern_text(WAYFARE_ADDRESS); }
static inline const char *agent_root(void) { return wayfare_intern_text(WAYFARE_ROOT); }
static inline const char *agent_home(void) { return wayfare_intern_text(WAYFARE_HOME); }
static inline const char *agent_owner(void) { return wayfare_intern_text(WAYFARE_OWNER); }

/* NULL for an agent that a user launched. */
static inline const char *agent_parent(void) {
    const char *parent = wayfare_intern_text(WAYFARE_PARENT);
    return *parent ? parent : NULL;
}

/* Returns why the last agent_ function failed, or why the host last denied a file. It is valid until the
 * next call of this function. */
static inline const char *agent_error(void) {
    static char *text;
    free(text);
    return text = wayfare_copy_text(WAYFARE_ERROR, NULL);
}

/* Returns the space-separated members that have `tag`, or all if it is NULL. The caller frees it. */
static inline char *agent_hosts(const char *tag) {
    return wayfare_hosts(WAYFARE_STRING(tag)) < 0 ? NULL : wayfare_copy_text(WAYFARE_TEXT, NULL);
}

/* Returns the agent's environment variable `name` on this host, or NULL. The caller frees it. */
static inline char *agent_getenv(const char *name) {
    return wayfare_getenv(WAYFARE_STRING(name)) > 0 ? wayfare_copy_text(WAYFARE_TEXT, NULL) : NULL;
}

/* Returns the local path of the file `name` from `wayfare run --file`, or NULL. The caller frees it. */
static inline char *agent_file(const char *name) {
    return wayfare_file(WAYFARE_STRING(name)) > 0 ? wayfare_copy_text(WAYFARE_TEXT, NULL) : NULL;
}

/* ---- Migration and children. If `child` is not NULL, it receives an id that the caller frees. ---- */

/* Migrates to `host`, waiting on disk up to `seconds` if it is offline. On failure the agent does not move. */
static inline int agent_jump_wait(const char *host, double seconds) {
    fflush(NULL);
    return wayfare_jump(WAYFARE_STRING(host), wayfare_to_milliseconds(seconds));
}

static inline int agent_jump(const char *host) { return agent_jump_wait(host, 0); }

/* Starts a copy of the agent as its child. Returns 0 in the original and AGENT_CHILD in the copy. */
static inline int agent_fork(const char *host, char **child) {
    fflush(NULL);
    return wayfare_copy_text_on_success(wayfare_fork(WAYFARE_STRING(host), 0), WAYFARE_PEER, child);
}

/* Starts a child from a Tcl script ("tcl") or a packed module ("wasm"). `args` is NULL, or ends
 * with NULL, and does not include the program's name. */
static inline int agent_submit_code(const char *host, const char *language, const void *code, size_t size,
                                    const char *const *args, char **child) {
    size_t length = 0, count = 0, offset = 0, i;
    char *joined;
    int status;
    while (args && args[count]) length += strlen(args[count++]) + 1;
    joined = (char *)wayfare_allocate(length + 1);
    for (i = 0; i < count; i++) offset += strlen(strcpy(joined + offset, args[i])) + 1;
    status = wayfare_submit(WAYFARE_STRING(host), WAYFARE_STRING(language), code, size, joined, length);
    free(joined);
    return wayfare_copy_text_on_success(status, WAYFARE_PEER, child);
}

/* Starts a child that runs this same program from the top of main. */
static inline int agent_submit(const char *host, const char *const *args, char **child) {
    return agent_submit_code(host, NULL, NULL, 0, args, child);
}

/* Terminates an agent of the same owner, and its descendants. */
static inline int agent_kill(const char *address) { return wayfare_kill(WAYFARE_STRING(address)); }

/* Sets the result that the parent receives with code 0, and `wayfare wait` prints, on success. */
static inline int agent_result(const char *text) { return wayfare_result(WAYFARE_STRING(text)); }

/* ---- Mail ---- */

/* Registers `name` on this host, until the agent leaves. */
static inline int agent_name(const char *name) { return wayfare_name(WAYFARE_STRING(name), 0); }

/* Registers `name` network-wide, until the agent exits. */
static inline int agent_name_global(const char *name) { return wayfare_name(WAYFARE_STRING(name), 1); }

static inline int agent_send(const char *address, int64_t code, const char *text) {
    return wayfare_send(WAYFARE_STRING(address), code, WAYFARE_STRING(text));
}

/* Receives the oldest message from `from`, or from any sender if it is NULL. After `seconds` it returns
 * AGENT_TIMEOUT. */
static inline int agent_receive(agent_message *message, const char *from, double seconds) {
    int64_t metadata[4];
    int status = wayfare_receive(WAYFARE_STRING(from), wayfare_to_milliseconds(seconds), metadata);
    memset(message, 0, sizeof *message);
    if (status < 0) return status;
    message->from = wayfare_copy_text(WAYFARE_PEER, NULL);
    message->text = wayfare_copy_text(WAYFARE_TEXT, &message->length);
    message->owner = wayfare_copy_text(WAYFARE_PEER_OWNER, NULL);
    message->server = wayfare_copy_text(WAYFARE_PEER_SERVER, NULL);
    message->code = metadata[0];
    message->confidence = (int)metadata[1];
    message->owner_authenticated = (int)metadata[2];
    message->server_authenticated = (int)metadata[3];
    return 0;
}

static inline void agent_message_free(agent_message *message) {
    free(message->from);
    free(message->text);
    free(message->owner);
    free(message->server);
    memset(message, 0, sizeof *message);
}

/* ---- Meetings: direct connections, which are fast and not stored. Each is a number from 0. ---- */

static inline int agent_meet(const char *address, double seconds) {
    return wayfare_meet(WAYFARE_STRING(address), wayfare_to_milliseconds(seconds));
}

/* Accepts a meeting from an agent of the same owner. If `caller` is not NULL, it receives an id to free. */
static inline int agent_accept(char **caller, double seconds) {
    return wayfare_copy_text_on_success(wayfare_accept(wayfare_to_milliseconds(seconds)), WAYFARE_PEER, caller);
}

static inline int agent_write(int meeting, const char *text) { return wayfare_write(meeting, WAYFARE_STRING(text)); }

/* Reads one message into `text`, which the caller frees. After the last one it returns AGENT_CLOSED. */
static inline int agent_read(int meeting, char **text, double seconds) {
    return wayfare_copy_text_on_success(wayfare_read(meeting, wayfare_to_milliseconds(seconds)), WAYFARE_TEXT, text);
}

static inline int agent_close(int meeting) { return wayfare_close(meeting); }

/* ---- Time ---- */

/* Saves the agent's state. Returns 0, or 1 when a restarted host resumes from this checkpoint. */
static inline int agent_checkpoint(void) { return wayfare_checkpoint(); }

/* Sleeps for `seconds`, including time during which the host is down. */
static inline int agent_sleep(double seconds) { return wayfare_sleep(wayfare_to_milliseconds(seconds)); }

#ifdef __cplusplus
}
#endif

#endif
