datadir = get_option('datadir')

install_man('../man/pinfold.1')

# The completions read `pinfold --help` as they run, so they hold no list to keep current.
install_data('completion/pinfold.bash', rename: 'pinfold',
  install_dir: datadir / 'bash-completion/completions')
install_data('completion/pinfold.zsh', rename: '_pinfold',
  install_dir: datadir / 'zsh/site-functions')
install_data('completion/pinfold.fish', install_dir: datadir / 'fish/vendor_completions.d')

# Only the table is wanted from options.c. The linker drops its functions, and with them the need
# for the rest of pinfold on the build machine.
generate_schema = executable('generate-schema', 'schema/generate.c', '../src/policy/options.c',
  include_directories: sources,
  c_args: ['-ffunction-sections', '-fdata-sections'],
  link_args: '-Wl,--gc-sections',
  override_options: ['b_sanitize=none', 'optimization=0', 'debug=false'],
  native: true,
)
custom_target('policy.schema.json',
  input: 'schema/template.json.in',
  output: 'policy.schema.json',
  command: generate_schema,
  feed: true,
  capture: true,
  install: true,
  install_dir: datadir / 'pinfold',
)

# Not in /etc/apparmor.d, where a parser older than AppArmor 4 would fail on it at every boot.
configure_file(
  input: 'apparmor.in',
  output: 'apparmor-profile',
  configuration: {'BINARY': get_option('prefix') / get_option('bindir') / 'pinfold'},
  install_dir: datadir / 'pinfold',
)
