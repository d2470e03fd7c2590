policy_sources = files(
  'braces.c',
  'call.c',
  'document.c',
  'file.c',
  'options.c',
  'policy.c',
  'source.c',
  'variables.c',
)
