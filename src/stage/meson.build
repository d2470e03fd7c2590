stage_sources = files(
  'census.c',
  'changes.c',
  'files.c',
  'judge.c',
  'manifest.c',
  'owner.c',
  'stage.c',
  'store.c',
  'survey.c',
  'temporary.c',
)

stage_cli_sources = files()
