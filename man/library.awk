# Writes section 3, from what headers.awk read: a page for each call, and one that lists them.

BEGIN { WIDTH = 71 }  # of code, on a terminal of 80 columns

# Calls become references, and constants bold.
function prose(text,    result, name) {
  gsub(/[ \n]+/, " ", text)
  text = escape(trim(text))
  while (match(text, /rdmapin_[a-z0-9_]+|RDMAPIN_[A-Z0-9_*]+|\\-E[A-Z0-9]+/)) {
    name = substr(text, RSTART, RLENGTH)
    result = result substr(text, 1, RSTART - 1) "\\fB" name "\\fR"
    text = substr(text, RSTART + RLENGTH)
    if (!(name in prototype)) continue
    sub(/^\(\)/, "", text)
    result = result "(3)"
    referred[name] = 1
  }
  return result text
}

function put_paragraphs(text,    paragraphs, count, at) {
  count = split(text, paragraphs, "\n\n")
  for (at = 1; at <= count; ++at) put((at > 1 ? ".PP\n" : "") prose(paragraphs[at]))
}

# Breaks after a separator, and starts each further line with the lead.
function put_wrapped(line, separator, lead,    pieces, count, at, piece) {
  count = split(line, pieces, "[" separator "]")
  line = ""
  for (at = 1; at <= count; ++at) {
    piece = pieces[at] (at < count ? separator : "")
    if (at > 1 && piece != "*/" && length(line piece) > WIDTH) {
      sub(/ +$/, "", line)
      put(escape(line))
      sub(/^ +/, "", piece)
      line = lead
    }
    line = line piece
  }
  put(escape(line))
}

function put_code_line(code, remark) {
  gsub(/ +/, " ", remark)
  if (code != "" && remark != "" && length(code "  " remark) <= WIDTH) {
    put(escape(code "  " remark))
    return
  }
  if (remark != "") put_wrapped("  " remark, " ", "     ")
  if (code != "") put_wrapped(code, ",", "        ")
}

# The headers are wider than a page, so their lines are laid out anew.
function put_code(text,    lines, count, at, code, remark) {
  gsub(/\n +\* /, " ", text)
  if (text ~ /^typedef [^\n{]*\(/) gsub(/\n +/, " ", text)
  if (text ~ /^enum [{] /) {
    sub(/^enum [{] /, "enum {\n  ", text)
    sub(/ [}];$/, "\n};", text)
    gsub(/, RDMAPIN_/, ",\n  RDMAPIN_", text)
  }
  put(".nf")
  count = split(text, lines, "\n")
  for (at = 1; at <= count; ++at) {
    code = lines[at]
    remark = ""
    if (match(code, / *\/\*.*/)) {
      remark = substr(code, RSTART)
      code = substr(code, 1, RSTART - 1)
    }
    put_code_line(code, trim(remark))
  }
  put(".fi")
}

# By one of its names, or by a pattern such as RDMAPIN_PAGES_*.
function mentions(text, number,    names, count, at, family) {
  count = split(defined_names[number], names, " ")
  for (at = 1; at <= count; ++at) {
    family = names[at]
    sub(/[A-Z0-9]+$/, "", family)
    if (text ~ (names[at] "([^A-Za-z0-9_]|$)")) return 1
    if (family ~ /^RDMAPIN_./ && index(text, family "*")) return 1
  }
  return 0
}

# The types and constants that the text mentions, and those that they mention.
function put_definitions(text,    shown, number, found, any) {
  do {
    found = 0
    for (number = 1; number <= definition_count; ++number) {
      if (number in shown || !mentions(text, number)) continue
      if (!any) heading("\"TYPES AND CONSTANTS\"")
      shown[number] = found = any = 1
      text = text " " definition_comment[number] " " definition[number]
      if (definition_comment[number] != "") put(".PP\n" prose(definition_comment[number]))
      put(".PP")
      put_code(definition[number])
    }
  } while (found)
}

function put_see_also(name,    at, other) {
  heading("\"SEE ALSO\"")
  for (at = 1; at <= call_count; ++at) {
    other = calls[at]
    if (other != name && (other in referred || group_of[other] == group_of[name]))
      put(bold(other) "(3),")
  }
  put(bold("rdmapin") "(3)")
}

function summary_of(name,    text) {
  text = call_comment[name]
  sub(/\.[ \n].*/, ".", text)
  gsub(/\n/, " ", text)
  return text
}

function put_call(name,    lines, count, at, parts, part, errors, colon) {
  part = "description"
  count = split(call_comment[name], lines, "\n")
  for (at = 1; at <= count; ++at) {
    if (lines[at] ~ /^Returns /) part = "returns"
    if (lines[at] ~ /^-E[A-Z0-9]+: /) part = ++errors
    parts[part] = parts[part] lines[at] "\n"
  }
  if (!("returns" in parts)) {
    if (prototype[name] !~ /^int /) stop("no line of the comment of " name " starts with Returns")
    parts["returns"] = "Returns 0, or a negative errno; " \
                       "rdmapin_last_error then gives cause and remedy."
  }

  split("", referred)
  begin_page(name, 3, summary_of(name))
  heading("SYNOPSIS")
  put(".nf\n" bold("#include <rdmapin/" header_of[name] ">") "\n.PP\n.ft B")
  put_wrapped(prototype[name], ",", "        ")
  put(".ft R\n.fi\n.PP\nLink with " italic("-lrdmapin") ".")
  heading("DESCRIPTION")
  put_paragraphs(parts["description"])
  heading("\"RETURN VALUE\"")
  put_paragraphs(parts["returns"])
  if (errors) heading("ERRORS")
  for (at = 1; at <= errors; ++at) {
    colon = index(parts[at], ":")
    put(".TP\n" bold(substr(parts[at], 1, colon - 1)) "\n" prose(substr(parts[at], colon + 1)))
  }
  if (errors) put(".PP\nThese are the usual ones. " bold("rdmapin") "(3) has those of any call.")
  put_definitions(prototype[name] " " call_comment[name])
  put_see_also(name)
}

function put_overview(    text, number, at) {
  text = introduction["rdmapin.h"]
  sub(/^rdmapin: /, "", text)
  begin_page("rdmapin", 3, substr(text, 1, index(text, "\n") - 1))
  heading("SYNOPSIS")
  put(bold("cc app.c $(pkg-config --cflags --libs rdmapin)"))
  heading("DESCRIPTION")
  introduction["rdmapin.h"] = ""
  put_paragraphs(substr(text, index(text, "\n\n") + 2))
  put(".PP\n" bold("rdmapin") "(1) lists the environment variables.")
  put("Each is a setting too: " bold("RDMAPIN_MAX_BYTES") " is " bold("max_bytes") ".")
  for (number = 1; number <= header_count; ++number) {
    put(".SS " escape("<rdmapin/" headers[number] ">"))
    put_paragraphs(introduction[headers[number]])
    for (at = 1; at <= call_count; ++at) {
      if (header_of[calls[at]] == headers[number])
        put(".TP\n" bold(calls[at]) "(3)\n" prose(summary_of(calls[at])))
    }
  }
  heading("\"SEE ALSO\"")
  put(bold("rdmapin") "(1)")
}

END {
  if (stopped) exit 1
  for (call = 1; call <= call_count; ++call) put_call(calls[call])
  put_overview()
}
