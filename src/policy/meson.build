policy_sources = files(
  'call.c',
  'document.c',
  'file.c',
  'options.c',
  'policy.c',
  'source.c',
  'variables.c',
)
