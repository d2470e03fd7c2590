stage_sources = files(
  'changes.c',
)

stage_cli_sources = files()
