#compdef pinfold
# Subcommands, flags and operands are read from pinfold's --help.

local program=${(Q)words[1]/#\~\//$HOME/} help usage line flag operand meaning action
local -a subcommands specs match mbegin mend

for line in ${(f)"$($program --help 2>/dev/null)"}; do
  [[ $line == (#b)'  '([a-z][a-z-]#)' '##(*) ]] && subcommands+=("$match[1]:$match[2]")
done
if (( CURRENT == 2 )); then
  _describe subcommand subcommands || compadd -- --help --version
  return
fi
(( ${subcommands[(I)${(b)words[2]}:*]} )) || return 1

help=$($program $words[2] --help 2>/dev/null)
usage=${help%%$'\n\n'*}
specs=('--help[show the help]')
[[ $usage == *'[--json]'* && $help != *$'\n  --json '* ]] && specs+=('--json[print JSON]')
for line in ${(f)help}; do
  [[ $line == (#b)'  '(--[a-z0-9-]##)(' '[^ ]##|)' '#(*) ]] || continue
  flag=$match[1] operand=${match[2]# } meaning=${match[3]//(#m)[][\\]/\\$MATCH}
  case $operand in
    '') specs+=("${flag}[$meaning]"); continue ;;
    *'|'*) action="(${operand//|/ })" ;;
    DIR|STAGE) action='_files -/' ;;
    FILE|PATH*) action=_files ;;
    NAME*) action='_parameters -g "*export*"' ;;
    UID*) action=_users ;;
    *) action=' ' ;;
  esac
  specs+=("*$flag=[$meaning]:${operand//:/\\:}:$action")
done

shift words
(( CURRENT-- ))
case $usage in
  *COMMAND*) _arguments -S -A '-*' $specs '*:::command:_normal' ;;
  *CODE*) _arguments $specs ":error code:(${${(f)"$($program explain)"}:# *})" ;;
  *STAGE*) _arguments -S $specs ':stage:_files -/' '*:path:_files' ;;
  *) _arguments $specs ;;
esac
