/*
 * The program becomes a graph of decisions in which equal parts are one node. Runs of call numbers
 * that lead to the same node are then found by one binary search.
 */
#include "sandbox/linux/filters/compress.h"

#include <err.h>
#include <stddef.h>
#include <string.h>

#define CALL_LIMIT 1024 /* no native call has a higher number */
#define WHOLE 0xffffffffU
#define NR ((uint32_t)offsetof(struct seccomp_data, nr))
#define ARCH ((uint32_t)offsetof(struct seccomp_data, arch))

/* A word of seccomp_data, and a mask on it. */
struct operand {
    uint32_t offset;
    uint32_t mask;
};

/* A test, or with `jump` 0 the verdict `k`. Its successors are older nodes. */
struct decision {
    uint32_t jump;
    struct operand operand;
    uint32_t k;
    int yes;
    int no;
};

struct graph {
    const struct bpf_program *program;
    struct scope scope;
    struct decision nodes[BPF_PROGRAM_MAX];
    int count;
    bool is_for_any_architecture; /* else the scope's is taken as given */
};

struct run {
    uint32_t first;
    int node;
};

static int intern(struct graph *graph, struct decision node)
{
    if (node.jump && node.yes == node.no)
        return node.yes;
    for (int i = 0; i < graph->count; i++)
        if (memcmp(&graph->nodes[i], &node, sizeof(node)) == 0)
            return i;
    if (graph->count == BPF_PROGRAM_MAX)
        errx(1, "a filter is too large");
    graph->nodes[graph->count] = node;
    return graph->count++;
}

static int verdict(struct graph *graph, uint32_t action)
{
    return intern(graph, (struct decision){.k = action});
}

static bool holds(uint32_t jump, uint32_t value, uint32_t k)
{
    return jump == BPF_JEQ ? value == k : jump == BPF_JGE ? value >= k : value > k;
}

/* What the program does from `at` on, for this call. */
/* NOLINTNEXTLINE(misc-no-recursion): jumps go only forward */
static int follow(struct graph *graph, uint32_t call, size_t at, struct operand operand)
{
    const struct sock_filter *step = &graph->program->code[at++];
    uint32_t jump = BPF_OP(step->code);

    if (step->code == (BPF_RET | BPF_K))
        return verdict(graph, step->k);
    if (step->code == (BPF_LD | BPF_W | BPF_ABS))
        return follow(graph, call, at, (struct operand){step->k, WHOLE});
    if (step->code == (BPF_ALU | BPF_AND | BPF_K))
        return follow(graph, call, at, (struct operand){operand.offset, operand.mask & step->k});
    if (step->code == (BPF_JMP | BPF_JA))
        return follow(graph, call, at + step->k, operand);
    if (step->code != (BPF_JMP | jump) || (jump != BPF_JEQ && jump != BPF_JGE && jump != BPF_JGT))
        errx(1, "libseccomp made the unknown instruction 0x%x", step->code);
    if (operand.offset == NR && operand.mask != WHOLE)
        errx(1, "libseccomp tests a part of the call's number");
    if (operand.offset == NR || (operand.offset == ARCH && !graph->is_for_any_architecture) ||
        operand.mask == 0) {
        uint32_t value = (operand.offset == NR ? call : graph->scope.architecture) & operand.mask;
        return follow(graph, call, at + (holds(jump, value, step->k) ? step->jt : step->jf),
                      operand);
    }
    int yes = follow(graph, call, at + step->jt, operand);
    int no = follow(graph, call, at + step->jf, operand);
    return intern(graph, (struct decision){jump, operand, step->k, yes, no});
}

static bool is_in_scope(struct scope scope, uint32_t call)
{
    return scope.only < 0 || call == (uint32_t)scope.only;
}

/* Above the native calls, the verdict changes only where x32's numbers start, and at -1. */
static uint32_t call_at(struct scope scope, size_t index, bool *is_last)
{
    *is_last = index == (scope.is_first ? CALL_LIMIT + 2 : CALL_LIMIT);
    return index <= CALL_LIMIT ? (uint32_t)index : index == CALL_LIMIT + 1 ? 0x40000000 : WHOLE;
}

static size_t find_runs(struct graph *graph, struct run *runs)
{
    size_t count = 0;
    bool is_last = false;

    for (size_t i = 0; !is_last; i++) {
        uint32_t call = call_at(graph->scope, i, &is_last);
        int node = is_in_scope(graph->scope, call) ? follow(graph, call, 0, (struct operand){0})
                                                   : verdict(graph, SECCOMP_RET_ALLOW);
        if (count == 0 || runs[count - 1].node != node)
            runs[count++] = (struct run){call, node};
    }
    return count;
}

/* Whether every second run is one call, and all between them are alike. */
static bool is_sparse(const struct run *runs, size_t count)
{
    for (size_t i = 1; i + 1 < count; i += 2)
        if (runs[i + 1].first != runs[i].first + 1 || runs[i + 1].node != runs[0].node)
            return false;
    return count % 2 == 1 && count <= 9;
}

/* NOLINTNEXTLINE(misc-no-recursion): it halves the runs */
static int search(struct graph *graph, const struct run *runs, size_t count)
{
    const struct operand number = {NR, WHOLE};
    size_t half = count / 2;

    if (is_sparse(runs, count)) {
        int node = runs[0].node;
        for (size_t i = 1; i < count; i += 2)
            node = intern(graph,
                          (struct decision){BPF_JEQ, number, runs[i].first, runs[i].node, node});
        return node;
    }
    int above = search(graph, runs + half, count - half);
    int below = search(graph, runs, half);
    return intern(graph, (struct decision){BPF_JGE, number, runs[half].first, above, below});
}

/* Code is written from its end, so that the target of each jump is known. */
struct writer {
    struct sock_filter reversed[BPF_PROGRAM_MAX];
    int length;
    int start[BPF_PROGRAM_MAX]; /* of each node, counted from the end */
    int test[BPF_PROGRAM_MAX];  /* likewise, after its operand is loaded */
};

static bool same_operand(const struct decision *left, const struct decision *right)
{
    return left->jump && right->jump && left->operand.offset == right->operand.offset &&
           left->operand.mask == right->operand.mask;
}

static void put(struct writer *writer, struct sock_filter step)
{
    if (writer->length == BPF_PROGRAM_MAX)
        errx(1, "a filter is too long");
    writer->reversed[writer->length++] = step;
}

static uint8_t distance(const struct graph *graph, const struct writer *writer,
                        const struct decision *from, int to)
{
    int target = same_operand(from, &graph->nodes[to]) ? writer->test[to] : writer->start[to];

    if (writer->length - target > UINT8_MAX)
        errx(1, "a jump is too long: split the part");
    return (uint8_t)(writer->length - target);
}

static bool needs_load(const struct graph *graph, int index)
{
    for (const struct decision *from = graph->nodes; from < graph->nodes + graph->count; from++)
        if (from->jump && (from->yes == index || from->no == index) &&
            !same_operand(from, &graph->nodes[index]))
            return true;
    return index == graph->count - 1;
}

static void write_node(const struct graph *graph, struct writer *writer, int index)
{
    const struct decision *node = &graph->nodes[index];

    if (!node->jump && node->k == SECCOMP_RET_ALLOW)
        return;
    if (!node->jump)
        put(writer, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, node->k));
    else
        put(writer, (struct sock_filter)BPF_JUMP((uint16_t)(BPF_JMP | node->jump), node->k,
                                                 distance(graph, writer, node, node->yes),
                                                 distance(graph, writer, node, node->no)));
    writer->test[index] = writer->length;
    if (node->jump && needs_load(graph, index)) {
        if (node->operand.mask != WHOLE)
            put(writer,
                (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, node->operand.mask));
        put(writer, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, node->operand.offset));
    }
    writer->start[index] = writer->length;
}

static int read_back(struct graph *graph, const struct bpf_program *program, uint32_t call)
{
    graph->program = program;
    return follow(graph, call, 0, (struct operand){0});
}

/* Equal nodes make the same tests and give the same verdicts, whatever the arguments are. */
static void prove_call(struct graph *graph, const struct bpf_program *const both[2], uint32_t call)
{
    struct scope scope = graph->scope;

    if (call >= CALL_LIMIT && !scope.is_first)
        return;
    int wanted = is_in_scope(scope, call) ? read_back(graph, both[0], call)
                                          : verdict(graph, SECCOMP_RET_ALLOW);
    if (read_back(graph, both[1], call) != wanted)
        errx(1, "the shortened filter is not libseccomp's for call %u", call);
    if (call < CALL_LIMIT)
        return;
    /* The later parts count on this. */
    struct seccomp_data data = {.nr = (int)call, .arch = scope.architecture};
    if (bpf_run(both[1], &data) == SECCOMP_RET_ALLOW)
        errx(1, "a first part allows call %u", call);
}

/* A number is only ever compared with constants, so those and their neighbours stand for all. */
static void prove(const struct bpf_program *const both[2], struct scope scope)
{
    static struct graph graph;

    graph = (struct graph){.scope = scope, .is_for_any_architecture = scope.is_first};
    for (uint32_t call = 0; call <= CALL_LIMIT; call++)
        prove_call(&graph, both, call);
    for (size_t side = 0; side < 2; side++)
        for (size_t at = 0; at < both[side]->length; at++)
            for (uint32_t near = 0; near < 3; near++)
                prove_call(&graph, both, both[side]->code[at].k + near - 1);
}

/* Mostly a constant of the program's, in either half or both, and sometimes with a bit flipped. */
static uint64_t pick(const struct bpf_program *program, uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    uint32_t choice = (uint32_t)(*seed >> 32);
    uint64_t value = program->code[(choice >> 12) % program->length].k;

    value ^= choice % 8 == 0 ? (uint64_t)1 << ((choice >> 3) % 64) : 0;
    return choice % 8 == 1 ? value << 32 : choice % 8 == 2 ? 0 : value;
}

static void check(const struct bpf_program *original, struct scope scope,
                  const struct bpf_program *shorter)
{
    static struct bpf_program closed;
    bool is_last = false;
    uint64_t seed = 1;

    if (shorter->length == BPF_PROGRAM_MAX)
        errx(1, "a filter is too long");
    closed = *shorter;
    closed.code[closed.length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    prove((const struct bpf_program *[]){original, &closed}, scope);
    /* The proof reads both programs with follow(), as compress() does. This does not. */
    for (size_t i = 0; !is_last; i++) {
        struct seccomp_data data = {.nr = (int)call_at(scope, i, &is_last)};
        bool is_judged = is_in_scope(scope, (uint32_t)data.nr);
        for (int round = 0; round < (scope.only < 0 ? 500 : is_judged ? 200000 : 1); round++) {
            data.arch = scope.architecture ^ (scope.is_first && round == 1);
            for (size_t k = 0; k < 4; k++)
                data.args[k] = pick(shorter, &seed);
            if (bpf_run(&closed, &data) !=
                (is_judged ? bpf_run(original, &data) : SECCOMP_RET_ALLOW))
                errx(1, "the shortened filter differs from libseccomp's for call %d", data.nr);
        }
    }
}

void compress(const struct bpf_program *original, struct scope scope, struct bpf_program *shorter)
{
    static struct graph graph;
    static struct writer writer;
    static struct run runs[CALL_LIMIT + 3];

    graph = (struct graph){original, scope, .count = 0};
    writer = (struct writer){.length = 0};
    int top = search(&graph, runs, find_runs(&graph, runs));
    if (scope.is_first)
        top = intern(&graph, (struct decision){BPF_JEQ,
                                               {ARCH, WHOLE},
                                               scope.architecture,
                                               top,
                                               verdict(&graph, SECCOMP_RET_KILL_PROCESS)});
    if (top != graph.count - 1)
        errx(1, "a part decides nothing");
    for (int i = 0; i < graph.count; i++)
        write_node(&graph, &writer, i);
    for (shorter->length = 0; writer.length > 0;)
        shorter->code[shorter->length++] = writer.reversed[--writer.length];
    check(original, scope, shorter);
}
