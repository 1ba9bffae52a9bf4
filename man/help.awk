# Reads the --help of the program that $PROGRAM names, and of each subcommand.
#
# Arrays are indexed by subcommand, with "" for the program itself. An item is an option, whose
# name starts with a dash, or an operand.

# CLI11's versions differ in spacing, and write a default as SIZE=1M or as SIZE [1M].
function add_item(command, line,    key, left, count, words, at, value) {
  key = command SUBSEP (++item_count[command])
  gsub(/, +-/, ",-", line)
  left = line
  if (match(line, /  +/)) {
    left = substr(line, 1, RSTART - 1)
    item_help[key] = substr(line, RSTART + RLENGTH)
  }
  count = split(left, words, " ")
  item_names[key] = words[1]
  for (at = 2; at <= count; ++at) value = value (at > 2 ? " " : "") words[at]
  if (words[1] ~ /^-/ && match(value, /=| \[/)) {
    item_default[key] = substr(value, RSTART + RLENGTH)
    sub(/\]$/, "", item_default[key])
    value = substr(value, 1, RSTART - 1)
  }
  item_value[key] = value
  return key
}

function read_footer_line(line) {
  if (line ~ /^RDMAPIN_[A-Z0-9_]+$/) settings[++setting_count] = line
  else if (sub(/^Exit status: */, "", line)) exit_status = line
  else if (exit_status != "") exit_status = exit_status " " line
  else if (!setting_count) settings_title = trim(settings_title " " line)
  else setting_help[setting_count] = setting_help[setting_count] "\n" line
}

function read_help(command,    run, raw, line, part, key) {
  run = "\"$PROGRAM\" " command " --help"
  while ((run | getline raw) > 0) {
    line = trim(raw)
    if (line == "") continue
    if (part == "" && match(line, /(^Usage: |^)[^ ]*rdmapin ([a-z-]+ )?\[OPTIONS\]/)) {
      usage[command] = substr(line, index(line, "[OPTIONS]"))
      part = "usage"
    } else if (part == "") summary[command] = trim(summary[command] " " line)
    else if (tolower(line) ~ /^(options|positionals|subcommands):$/) part = tolower(line)
    else if (part == "footer" || raw ~ /^Settings/) {
      part = "footer"
      if (command == "") read_footer_line(line)
    } else if (part == "subcommands:") {
      if (match(raw, /^  [a-z][a-z-]*/))
        subcommands[++subcommand_count] = substr(raw, 3, RLENGTH - 2)
    } else if (raw ~ /^  [^ ]/ || raw ~ /^          ? ?--/) key = add_item(command, line)
    else item_help[key] = trim(item_help[key] " " line)
  }
  if (close(run) || !(command in usage)) stop("'rdmapin " command " --help' gave no usage")
}

BEGIN {
  read_help("")
  if (!subcommand_count || !setting_count) stop("'rdmapin --help' lacks one of its lists")
  for (number = 1; number <= subcommand_count; ++number) read_help(subcommands[number])
}
