/* The WebAssembly agents of the tests, in one module. The first argument selects one. */
#include <fcntl.h>
#include <unistd.h>
#include <wayfare.h>

#define CHECK(status) do if ((status) < 0) { printf("line %d: %s\n", __LINE__, agent_error()); exit(9); } while (0)

struct link {
    struct link *next;
    long value;
};

static char *receive_text(const char *from) {
    agent_message message;
    CHECK(agent_receive(&message, from, AGENT_FOREVER));
    return message.text;
}

/* Each level has a number on the stack and one on the heap. */
static long descend(int depth, struct link *parent_link, const char *host) {
    struct link *link = malloc(sizeof *link);
    long sum = 0;
    *link = (struct link){parent_link, 3L * depth};
    if (depth < 1000) return depth + descend(depth + 1, link, host);
    CHECK(agent_jump(host));
    for (; link; link = link->next) sum += link->value;
    return depth + sum;
}

static void deep(char **args) {
    const char *start = agent_host();
    long sum = descend(1, NULL, args[0]);
    printf("%ld from %s on %s\n", sum, start, agent_host());
}

static void rove(char **args) {
    char text[16];
    for (int jump = 0; jump < atoi(args[0]); jump++) {
        const char *current_host = agent_host();
        CHECK(agent_jump_wait(*current_host == 'a' ? "beta" : *current_host == 'b' ? "gamma" : "alpha", AGENT_FOREVER));
        sprintf(text, "%d", jump);
        CHECK(agent_send(agent_parent(), 2, text));
        printf("%s %d\n", agent_id(), jump);
    }
}

static void family(char **args) {
    const char *script = "list tcl $agent(local-server) $argv";
    const char *words[] = {"result", "two words", NULL}, *failing[] = {"exit", NULL};
    char *child;
    agent_message message;
    int forked = agent_fork(args[0], &child);
    CHECK(forked);
    if (forked == AGENT_CHILD) {
        agent_result(strcmp(child, agent_id()) == 0 ? agent_host() : "confused");
        return;
    }
    puts(receive_text(child));
    CHECK(agent_submit(args[0], words, &child));
    puts(receive_text(child));
    CHECK(agent_submit_code(args[0], "tcl", script, strlen(script), words, &child));
    puts(receive_text(child));
    CHECK(agent_submit(args[0], failing, &child));
    CHECK(agent_receive(&message, child, AGENT_FOREVER));
    printf("%d %s, from %s on %s\n", (int)message.code, message.text, message.owner, message.server);
    CHECK(agent_submit_code(args[0], "tcl", "agent_sleep 9999", 16, NULL, &child));
    CHECK(agent_kill(child));
    CHECK(agent_receive(&message, child, AGENT_FOREVER));
    printf("%d\n%s\n", (int)message.code, agent_hosts(NULL));
}

static void errors(char **args) {
    agent_message message;
    int file = open(args[0], O_RDONLY);
    char *mood = agent_getenv("MOOD"), byte;
    printf("%d", agent_jump("nowhere") == AGENT_UNREACHABLE && strstr(agent_error(), "nowhere"));
    printf("%d", agent_receive(&message, NULL, 0.01) == AGENT_TIMEOUT);
    printf("%d", agent_send(agent_id(), 0, "\xff") == AGENT_INVALID);
    printf("%d", agent_submit_code("alpha", "wasm", "x", 1, NULL, NULL) == AGENT_REFUSED);
    printf("%d", agent_checkpoint() == 0 && !agent_parent() && read(file, &byte, 1) + read(0, &byte, 1) == 2);
    CHECK(agent_jump("beta"));
    printf("%d", read(file, &byte, 1) < 0 && errno == ESTALE && close(file) == 0);
    printf("%d", read(0, &byte, 1) < 0 && errno == ESTALE);
    printf("%d %s\n", !agent_getenv("MOOD"), mood);
}

static void talk(char **args) {
    char *text, *caller;
    int meeting, status;
    CHECK(agent_name(args[0]));
    CHECK(agent_send(agent_parent(), 7, "named"));
    printf("%s\n", receive_text(NULL));
    CHECK(meeting = agent_accept(&caller, AGENT_FOREVER));
    while ((status = agent_read(meeting, &text, AGENT_FOREVER)) == 0) CHECK(agent_write(meeting, text));
    CHECK(status == AGENT_CLOSED ? agent_close(meeting) : status);
    CHECK(meeting = agent_meet(caller, AGENT_FOREVER));
    CHECK(agent_write(meeting, "again"));
    agent_result("over");
}

static void copy(char **args) {
    CHECK(agent_jump(args[0]));
    FILE *from = fopen(args[1], "r"), *to = from ? fopen(args[2], "w") : NULL;
    if (!to) exit(errno == EACCES ? 4 : 5);
    for (int byte; (byte = getc(from)) != EOF;) putc(byte, to);
}

static void ledger(char **args) {
    int file = open(args[0], O_WRONLY | O_CREAT | O_APPEND, 0666);
    write(file, "once\n", 5);
    free(receive_text(NULL));
    agent_result(write(file, "twice\n", 6) < 0 && errno == ESTALE ? "left behind" : "written");
}

/* Loops forever, and makes no host call unless its heap and local counters differ. */
static void count(char **args) {
    volatile unsigned *on_heap = calloc(1, sizeof *on_heap);
    puts(args[0]);
    for (unsigned local = 0; *on_heap == local; local++) ++*on_heap;
}

static void checkpoint(char **args) {
    if (agent_checkpoint()) agent_result("resumed");
    else while (access(args[0], F_OK) == 0) {}
}

static void nap(char **args) { CHECK(agent_sleep(atof(args[0]))); }

static int recurse(volatile int depth) { return depth == 0 ? 0 : 1 + recurse(depth - 1); }

/* Jumps to beta, and consumes `args[1]` units of the resource that `args[0]` names. */
static void strain(char **args) {
    long amount = atol(args[1]);
    CHECK(agent_jump_wait("beta", AGENT_FOREVER));
    if (*args[0] == 'c') for (volatile long n = 0; n != amount; n++) {}
    if (*args[0] == 'm') for (; amount != 0; amount--) *(volatile char *)malloc(1 << 20) = 1;
    if (*args[0] == 'o') for (; amount != 0; amount--) printf("%999s\n", "");
    if (*args[0] == 'r') recurse(amount);
    if (*args[0] == 't') printf("%ld\n", 1 / amount);
    puts("survived");
}

int main(int argc, char **argv) {
#define MODE(name) if (argc > 1 && strcmp(argv[1], #name) == 0) return name(argv + 2), 0
    MODE(checkpoint); MODE(copy); MODE(count); MODE(deep); MODE(errors); MODE(family);
    MODE(ledger); MODE(nap); MODE(rove); MODE(strain); MODE(talk);
    if (argc > 2 && strcmp(argv[1], "result") == 0) return agent_result(argv[2]);
    return 3;
}
