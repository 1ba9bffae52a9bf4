# Writes section 1, from what help.awk read: a page for the command and one for each subcommand.

function put_items(command, title, pattern,    at, key, names, any) {
  for (at = 1; at <= item_count[command]; ++at) {
    key = command SUBSEP at
    names = item_names[key]
    if (names !~ pattern) continue
    if (!any++) heading(title)
    gsub(/,/, ", ", names)
    put(".TP\n" bold(names) (item_value[key] == "" ? "" : " " italic(item_value[key])))
    put(escape(item_help[key]))
    if (item_default[key] != "") put(".br\nDefault: " escape(item_default[key]))
  }
}

function begin_command_page(name, command) {
  begin_page(name, 1, summary[command])
  heading("SYNOPSIS")
  put(bold(trim("rdmapin " command)) " " escape(usage[command]))
  heading("DESCRIPTION")
  put(escape(summary[command]) ".")
  put_items(command, "OPERANDS", "^[^-]")
  put_items(command, "OPTIONS", "^-")
}

function put_exit_status() {
  heading("\"EXIT STATUS\"")
  put(escape(exit_status))
}

function put_environment(    at, lines, count, line) {
  heading("ENVIRONMENT")
  put(escape(settings_title))
  for (at = 1; at <= setting_count; ++at) {
    put(".TP\n" bold(settings[at]))
    count = split(trim(setting_help[at]), lines, "\n")
    for (line = 1; line <= count; ++line) {
      gsub(/ +/, " ", lines[line])
      put((lines[line] ~ /^(Values|Default):/ ? ".br\n" : "") escape(lines[line]))
    }
  }
}

BEGIN {
  begin_command_page("rdmapin", "")
  heading("SUBCOMMANDS")
  for (number = 1; number <= subcommand_count; ++number) {
    command = subcommands[number]
    put(".TP\n" bold(command) "\n" escape(summary[command]) ".")
    put("See " bold("rdmapin-" command) "(1).")
  }
  put_environment()
  put_exit_status()
  heading("\"SEE ALSO\"")
  put(bold("rdmapin") "(3)")
  put(".PP\nThe full manual is in " italic("share/doc/rdmapin") ", under the prefix.")

  for (number = 1; number <= subcommand_count; ++number) {
    begin_command_page("rdmapin-" subcommands[number], subcommands[number])
    put_exit_status()
    if (usage[subcommands[number]] ~ /\[COMMAND/) put("Once COMMAND has run, its own status.")
    heading("\"SEE ALSO\"")
    put(bold("rdmapin") "(1), which lists the environment variables")
  }
}
