/* Shared by the library's tests, which use only what pinfold.h offers. */
#pragma once

#include <pinfold.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})
#define SHELL(script) ARGV("sh", "-c", script)
#define PATIENCE_MS 60000

#define POLICY __attribute__((cleanup(drop_policy))) struct pinfold_policy *
#define CALL __attribute__((cleanup(drop_call))) struct pinfold_call *
#define PROCESS __attribute__((cleanup(drop_process))) struct pinfold_process *
#define SESSION __attribute__((cleanup(drop_session))) struct pinfold_session *
#define JOB __attribute__((cleanup(drop_job))) struct pinfold_job *
#define RESULT __attribute__((cleanup(drop_result))) struct pinfold_result *
void drop_policy(struct pinfold_policy **policy);
void drop_call(struct pinfold_call **call);
void drop_process(struct pinfold_process **process);
void drop_session(struct pinfold_session **session);
void drop_job(struct pinfold_job **job);
void drop_result(struct pinfold_result **result);

/* These take the result. */
void expect_output(struct pinfold_result *result, const char *output);
void expect_error(struct pinfold_result *result, enum pinfold_status status, const char *code);
void expect_refusal(struct pinfold_result *result, const char *code);

/* `code` is NULL for no error. */
void expect_outcome(const struct pinfold_result *result, enum pinfold_status status, int exit_code,
                    const char *code);
void expect_part(const char *text, const char *part);

/* Whether one of `events`, or a hang-up, comes within PATIENCE_MS. */
bool await(int fd, short events);

/* Reads `size` bytes or to the end. The text lasts until the next call. */
const char *read_stream(const struct pinfold_process *process, enum pinfold_stream stream,
                        size_t size);

/* Starts a script, and waits until it has printed "up". */
struct pinfold_process *spawn_until_up(const struct pinfold_policy *policy, const char *script);

struct pinfold_session *open_scratch(void);
struct pinfold_job *start_script(struct pinfold_session *session, const char *script);
struct pinfold_result *run_script(struct pinfold_session *session, const char *script);

size_t count_descriptors(void);

/* A group's set-up and tear-down: a working directory of its own. PINFOLD_BIN is put back too. */
int enter_directory(void **state);
int leave_directory(void **state);
int restore_program(void **state);
const char *directory(void);
void write_file(const char *path, const char *text, mode_t mode);

/* Makes PINFOLD_BIN this shell script. */
void replace_program(const char *script);
