learn_sources = files(
  'bounds.c',
  'hosts.c',
  'learner.c',
  'lesson.c',
  'output.c',
  'roots.c',
  'sift.c',
  'spell.c',
  'trial.c',
  'ways.c',
)
