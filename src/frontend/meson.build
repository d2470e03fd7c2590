cli_sources = files(
  'cli/advice.c',
  'cli/apply.c',
  'cli/arguments.c',
  'cli/cli.c',
  'cli/diff.c',
  'cli/discard.c',
  'cli/explain.c',
  'cli/invocation.c',
  'cli/learn.c',
  'cli/main.c',
  'cli/plan.c',
  'cli/probe.c',
  'cli/report.c',
  'cli/review.c',
  'cli/run.c',
  'cli/serve.c',
  'cli/tool.c',
)

frontend_sources = files(
  'serve/fork_server.c',
  'serve/lines.c',
  'serve/reply.c',
  'serve/request.c',
  'serve/server.c',
  'serve/worker.c',
)
