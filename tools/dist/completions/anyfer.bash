# Completes commands and options from the program's own help, and anything else as a file name.
_anyfer() {
  local word=${COMP_WORDS[COMP_CWORD]} command=() choices=
  ((COMP_CWORD == 1)) || command=("${COMP_WORDS[1]}")
  [[ ${COMP_WORDS[*]:1:2} != "container run" ]] || command=(container run)
  case ${COMP_WORDS[COMP_CWORD - 1]} in
    -d | --device) choices='auto gpu cpu cuda vulkan dla' ;;
    --precision) choices='auto f32 f16 bf16' ;;
    *)
      if [[ $word == -* ]]; then
        choices=$("$1" "${command[@]}" --help 2>/dev/null | sed -nE 's/^ +(-., +)?(--?[a-z][a-z0-9_-]+).*/\2/p')
      elif ((COMP_CWORD == 1)); then
        choices=$("$1" --help 2>/dev/null | sed -nE '/^SUBCOMMANDS/,/^$/s/^  ([a-z_]+).*/\1/p')
      fi
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _anyfer anyfer
