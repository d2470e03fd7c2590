stage_sources = files(
  'apply.c',
  'carry.c',
  'census.c',
  'changes.c',
  'files.c',
  'gitpatch.c',
  'judge.c',
  'lines.c',
  'manifest.c',
  'owner.c',
  'patch.c',
  'stage.c',
  'store.c',
  'survey.c',
  'temporary.c',
)

stage_cli_sources = files(
  '../cli/apply.c',
  '../cli/diff.c',
  '../cli/discard.c',
  '../cli/review.c',
)
