# Writes the bash completion, from what help.awk read: the table, and then -v template=FILE.

function put_row(key, words) { put("  ['" key "']='" words "'") }

# A help text that is only a list, as in "auto, 4k or thp", names the choices.
function words_for(key,    name, choices) {
  name = item_names[key] ~ /^-/ ? item_value[key] : item_names[key]
  choices = item_help[key]
  if (choices ~ /^([A-Za-z0-9_:]+, )*[A-Za-z0-9_:]+ or [A-Za-z0-9_:]+$/) {
    gsub(/, | or /, " ", choices)
    return choices
  }
  if (name ~ /^(FILE|PATH)/) return "@file"
  if (name ~ /^(DIR|FOLDER)/) return "@folder"
  if (name ~ /^COMMAND/) return "@command"
  return name ~ /^(P|PID)$/ ? "@process" : ""
}

function put_command(command, words,    at, key, name) {
  for (at = 1; at <= item_count[command]; ++at) {
    key = command SUBSEP at
    name = item_names[key]
    sub(/.*,/, "", name)
    if (name !~ /^-/) {
      put_row(trim("rdmapin " command) " operand", words_for(key))
      continue
    }
    words = words " " name
    if (item_value[key] != "") put_row(trim("rdmapin " command) " " name, words_for(key))
  }
  put_row(trim("rdmapin " command), trim(words))
}

BEGIN {
  page = folder "/rdmapin"
  put("# bash completion for rdmapin. The table is made from 'rdmapin --help'.")
  put("declare -gA _rdmapin_words=(")
  for (number = 1; number <= subcommand_count; ++number) {
    put_command(subcommands[number])
    all = all " " subcommands[number]
  }
  put_command("", all)
  put(")\n")
  while ((getline line < template) > 0) put(line)
}
